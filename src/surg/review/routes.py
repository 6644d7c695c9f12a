"""What each address does. All of them lie side by side, so that links are relative."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any
from urllib.parse import quote, unquote

from jinja2 import ChoiceLoader, Environment, PackageLoader
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from surg.errors import SurgError, plain_os_error
from surg.report import formats
from surg.report.page import templates
from surg.review import forms
from surg.review.class_page import class_page, videos_table
from surg.review.desk import Desk
from surg.review.opened import Opened, code_of
from surg.review.players import Player
from surg.review.rate_page import rate_page, timeline
from surg.review.rater import Rater
from surg.review.trainee_page import trainee_in, trainee_page, unseen
from surg.study.dates import in_words
from surg.study.init import BLANK_DIMENSIONS
from surg.study.sheets import to_number

SCRIPTS = ("report", "forms", "player", "class", "rate", "trainee")
FOREVER = 3600  # seconds of patience, for what is of no use until it is known


@cache
def _templates() -> Environment:
    loaders = [PackageLoader(package) for package in ("surg.review", "surg.report")]
    jinja = templates().overlay(loader=ChoiceLoader(loaders))
    jinja.globals = jinja.globals | {"formats": formats, "code_of": code_of, "in_words": in_words}
    return jinja


def _desk(request: Request) -> Desk:
    return request.app.state.desk


def _rater(request: Request, opened: Opened) -> Rater:
    name, hides = unquote(request.cookies.get("rater", "")), request.cookies.get("hide") == "1"
    return Rater(_desk(request), opened, name, hides)


def _html(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    root = _desk(request).root
    page = _templates().get_template(f"{template}.html")
    text = page.render({"folder": root.name, "study": code_of(str(root)), "rater": None} | values)
    return HTMLResponse(text.encode(errors="replace"), status)


def _screen(show: Callable[[Request, Rater], Response]) -> Callable[[Request], Response]:
    """Any screen first needs the study's dimensions, and then the rater's name."""

    def endpoint(request: Request) -> Response:
        opened = _desk(request).opened(0)
        if not opened.ratings.dimensions:  # they may have been given a moment ago
            opened = _desk(request).opened(None)
        rater = _rater(request, opened)
        if opened.ratings.dimensions:
            return show(request, rater) if rater.name else who(request)
        if errors := [problem.message for problem in opened.problems if not problem.notice]:
            raise SurgError("\n".join(errors))
        named = opened.awaited_scores()
        offered = {"offered": named or BLANK_DIMENSIONS, "are_named": bool(named)}
        return _html(request, "setup", settings=opened.study.settings, **offered)

    return endpoint


def who(request: Request) -> Response:
    rater = _rater(request, _desk(request).opened())
    rows = (*rater.opened.ratings.rows, *rater.opened.ratings.unfinished_rows)
    return _html(request, "who", rater=rater, raters=sorted({row.rater or "" for row in rows}))


@_screen
def the_class(request: Request, _: Rater) -> Response:
    desk = _desk(request)
    try:
        (opened, found), fault = desk.the_class(), ""
    except SurgError as error:  # the rest of the page may be the remedy
        opened, found, fault = desk.opened(), None, str(error)
    rater, is_updating = _rater(request, opened), desk.is_updating
    values = class_page(rater, found) | _just_saved(request, rater) | {"fault": fault}
    return _html(request, "class", rater=rater, is_updating=is_updating, **values)


@_screen
def videos(request: Request, rater: Rater) -> Response:
    table = videos_table(rater, "Every video", rater.in_order(), {})
    return _html(request, "videos", rater=rater, table=table)


@_screen
def rate(request: Request, _: Rater) -> Response:
    rater = _rater(request, _desk(request).opened())
    video = rater.opened.video(request.query_params.get("id", ""))
    values = rate_page(rater, video) | _just_saved(request, rater)
    return _html(request, "rate", rater=rater, **values)


def _just_saved(request: Request, rater: Rater) -> dict[str, Any]:
    code = request.query_params.get("saved")
    return {"saved": code and next((one for one in rater.entered if code_of(one) == code), None)}


@_screen
def trainee(request: Request, _: Rater) -> Response:
    desk = _desk(request)
    opened, found = desk.the_class()
    if not found:
        opened, found = desk.the_class(FOREVER)
    if not found:
        raise SurgError("There is no class list now. The first screen says why.")
    rater, person = _rater(request, opened), trainee_in(found, request.query_params.get("id", ""))
    values = {"rater": rater, "trainee": person, "is_updating": desk.is_updating}
    if hidden := unseen(rater, found, person):
        return _html(request, "unseen", hidden=hidden, **values)
    return _html(request, "trainee", **values, **trainee_page(rater, found, person))


def findings(request: Request) -> Response:
    desk = _desk(request)
    problems = [*desk.findings(), *(last.problems if (last := desk.last_class) else ())]
    return _html(request, "findings", problems=list(dict.fromkeys(problems)))


def status(request: Request) -> Response:
    desk = _desk(request)
    run = desk.run.state()
    if not run["running"]:
        try:
            desk.the_class(0)
        except SurgError:  # which the page shows when it is loaded again
            return JSONResponse(run | {"updating": False})
    return JSONResponse(run | {"updating": desk.is_updating})


def _player(request: Request) -> Player:
    desk, query = _desk(request), request.query_params
    return desk.players.ask(desk.opened(0).video(query.get("id", "")), "copy" in query)


def player(request: Request) -> Response:
    found = _player(request)
    fps, error = found.playback and found.playback.fps, found.error
    if error and request.cookies.get("hide") == "1":
        error = "This video cannot be played. The first screen says why."
    return JSONResponse({"done": found.done, "share": found.share, "fps": fps, "error": error})


async def media(request: Request) -> Response:
    """The video's own file, or its copy once that is made."""
    while not await request.is_disconnected():
        found = await run_in_threadpool(_player, request)
        if found.done and found.file:
            return FileResponse(found.file, media_type=found.media_type)
        if found.done:
            break
        await asyncio.sleep(0.05)
    raise HTTPException(409, "This video cannot be played.")


def lanes(request: Request) -> Response:
    opened, query = _desk(request).opened(), request.query_params
    video = opened.video(query.get("id", ""))
    seconds, fps = (to_number(query.get(name, "")) or 0 for name in ("seconds", "fps"))
    if not (0.01 < seconds < 1e6 and fps > 0):
        raise HTTPException(400, "The video's length or rate is not known.")
    return _html(request, "lanes", ribbons=timeline(opened, video, seconds, fps))


def script(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in SCRIPTS:
        raise HTTPException(404)
    return Response(_templates().get_template(f"{name}.js").render(), media_type="text/javascript")


def _action(act: Callable[[Request, bytes], Response | None]) -> Callable[..., Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(act, request, await request.body()) or JSONResponse({})

    return endpoint


def _saving(form: Any) -> Callable[..., Awaitable[Response]]:
    return _action(lambda request, body: form.model_validate_json(body).save(_desk(request)))


@_action
def set_rater(request: Request, body: bytes) -> Response:
    form, response = forms.WhoForm.model_validate_json(body), JSONResponse({})
    if not form.rater:
        raise SurgError("Give your name or initials.")
    path = request.url.path.removesuffix("who")
    for name, value in {"rater": quote(form.rater, safe=""), "hide": f"{form.hide:d}"}.items():
        response.set_cookie(name, value, path=path, httponly=True, samesite="strict")
    return response


def show_fault(request: Request, fault: Exception) -> Response:
    """As a page, or for a form as a message beside what was typed."""
    status, message = 409, str(fault)
    if isinstance(fault, HTTPException):
        status, message = fault.status_code, fault.detail
    elif isinstance(fault, OSError):
        message = plain_os_error(fault).partition(", then run")[0] + ", then try again."
    elif isinstance(fault, ValidationError):
        first = fault.errors()[0]
        status, message = 400, f"Check the {next(iter(first['loc']), 'form')}: {first['msg']}."
    if request.method == "POST":
        reply = {"error": message, "fields": getattr(fault, "fields", {})}
        return Response(json.dumps(reply), status, media_type="application/json")
    return _html(request, "fault", status, message=message)


FAULTS = dict.fromkeys((SurgError, OSError, ValidationError, HTTPException), show_fault)
_SHOWN = {
    "": the_class, "who": who, "videos": videos, "rate": rate, "trainee": trainee,
    "findings": findings, "status": status, "player": player, "media": media, "lanes": lanes,
    "{name}.js": script,
}  # fmt: skip
_ACTIONS = {
    "who": set_rater,
    "setup": _saving(forms.SetupForm),
    "trainees": _saving(forms.TraineesForm),
    "rate": _saving(forms.RatingForm),
    "seen": _saving(forms.SeenForm),
    "run": _action(lambda request, _: _desk(request).run.start()),
    "stop": _action(lambda request, _: _desk(request).run.stop()),
}
ROUTES = [
    *(Route(f"/{name}", endpoint) for name, endpoint in _SHOWN.items()),
    *(Route(f"/{name}", endpoint, methods=["POST"]) for name, endpoint in _ACTIONS.items()),
]
