"""An educator's first week with `surg review`, in Chromium and from the keyboard."""

import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browser import OTHER_HOST, browser  # noqa: F401
from support.review import served
from support.videos import write_video

import surg
from surg.review import running
from surg.review.opened import code_of
from surg.study import open_study

# `surg run` itself, with an encoder that needs no download.
RUN = f"""
import dataclasses, sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from support.studies import quarters
from surg.cli import main
from surg.extract.encoders.records import RECORDS
RECORDS["dinov2"] = dataclasses.replace(RECORDS["dinov2"], encoder=quarters("dinov2"))
main()
"""
TRAINEES = ["Ann", "Ben", "<i>Cleo</i>", "Dev", "Ann"]


def test_from_a_folder_of_videos_to_a_class_list(browser, tmp_path, monkeypatch):  # noqa: F811
    command = [sys.executable, "-c", RUN, "run", "--sampler", "uniform"]
    monkeypatch.setattr(running, "COMMAND", command)
    write_video(tmp_path / "v0.avi", count=20, fps=10, codec="mpeg4")
    for number in range(1, 5):
        write_video(tmp_path / f"v{number}.mp4", count=20 + number, fps=10, seed=number)
    page, faults, requests = browser.new_page(viewport={"width": 768, "height": 1024}), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happened: faults.append(str(happened)))
    page.on("request", lambda request: requests.append(request.url))
    page.set_default_timeout(15_000)
    keys = page.keyboard

    def video(member):
        return page.evaluate(f"document.querySelector('video').{member}")

    def opens(name):
        page.wait_for_selector(f"h1:has-text('{name}')")
        page.wait_for_selector("#timeline line", state="attached")

    with served(tmp_path) as server:
        page.goto(server.address)
        assert len(page.input_value("textarea").splitlines()) == 6
        page.fill("textarea", "Care\nPace")
        page.fill("[name=total]", "7")
        keys.press("Enter")
        page.fill("[name=rater]", "JB")
        keys.press("Enter")
        with (tmp_path / "surg.toml").open("a") as file:
            file.write('[ratings.grades.Care]\n1 = "Rough"\n[paper]\nepochs = 1\nwidth = 8\n')
        page.wait_for_selector("#new")
        for field, trainee in zip(page.locator("[list=trainees]").all(), TRAINEES, strict=True):
            field.fill(trainee)
        page.click("text=Save trainees")
        page.wait_for_selector("#new", state="detached")
        page.click("#first")

        opens("v0")
        expect(page.locator("fieldset").first).to_contain_text("Rough")
        page.click("#timeline svg")
        keys.type(",")
        middle = video("currentTime")
        assert middle == pytest.approx(1, abs=0.35) and video("paused")
        keys.type("..fi4")
        assert (video("currentTime"), video("playbackRate")) == (pytest.approx(middle + 0.2), 1.5)
        page.reload()
        opens("v0")
        assert page.is_checked("[name='score[0]'][value='4']")
        assert float(page.input_value("[name=start]")) == pytest.approx(middle + 0.2)
        page.fill("[name=start]", "")
        keys.press("Escape")
        keys.press("ArrowDown")
        keys.type("3")
        assert page.evaluate("document.documentElement.scrollWidth") <= 768

        (tmp_path / "surg-review.csv").chmod(0o444)
        keys.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("read-only")
        assert "409" in faults.pop()
        (tmp_path / "surg-review.csv").chmod(0o644)
        keys.press("Enter")
        for name, scores in {"v1": "12", "v2": "55", "v3": "23"}.items():
            opens(name)
            keys.type(f"{scores}\n")
        opens("v4")
        targets = open_study(tmp_path).ratings.targets
        assert [list(scores) for scores in targets.values()] == [[4, 3], [1, 2], [5, 5], [2, 3]]

        page.click("text=The class")
        page.click("#run")
        page.wait_for_selector("#stop")
        page.wait_for_selector("#summary:has-text('The run')", timeout=180_000)
        assert page.inner_text("#summary") == "The run is done.", page.text_content("#log")
        page.wait_for_selector("text=4 trainees: 0 ready")
        sources = {
            one.video: one.source for one in surg.list_trainees(tmp_path).class_list.attempts
        }
        assert sources["v4"] in ("predicted", "unfinished", "unlike")  # only a model says so
        assert page.locator("td a", has_text="<i>Cleo</i>").count() == 1

        page.click("text=Every video")
        page.click("a:text-is('v1')")
        opens("v1")
        keys.type("cLook at 0:01")
        keys.press("Control+Enter")
        opens("v4")
        server.desk.the_class(60)
        page.click("text=The class")
        page.click("td a:text-is('Ben')")
        page.click(".moment")
        page.wait_for_function("() => document.querySelector('video').played.length")
        assert video("played.start(0)") == pytest.approx(1, abs=0.1)
        page.click("text=Play both")
        page.wait_for_function("() => document.querySelectorAll('video')[1].played.length")
        assert not faults
        assert all(url.startswith((server.address, "data:")) for url in requests)
        assert_each_guard_refuses(page, server.address)
        page.close()


def assert_each_guard_refuses(page, address):
    def status(url):
        return page.evaluate("async url => (await fetch(url)).status", url)

    too_long = "async () => (await fetch('who', {method: 'POST', body: 'x'.repeat(100001)})).status"
    assert page.evaluate(too_long) == 413
    assert (status("videos"), status("/videos"), status(f"/{'0' * 32}/videos")) == (200, 403, 403)
    assert (status(f"media?id={code_of('v1')}"), status("media?id=v1.mp4")) == (200, 404)
    assert page.goto(address.replace("127.0.0.1", OTHER_HOST)).status == 403
    page.goto("about:blank")  # which has the key, and another origin
    page.set_content(f'<form method="post" action="{address}stop"><button>Stop</button></form>')
    with page.expect_response(f"{address}stop") as reply:
        page.click("button")
    assert reply.value.status == 403
