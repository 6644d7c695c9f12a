"""`surg predict`: score new videos with a study's model, or with a saved one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surg.classlist.forecasts import Forecasts
from surg.errors import SurgError, refuse_options
from surg.heads.catalogue import AnyHead, Catalogue
from surg.prediction.choice import Wanted
from surg.prediction.models import ChosenModels, choose_models
from surg.prediction.predictor import Scratch, Weights, new_scratch
from surg.prediction.scores import Comments, score_videos
from surg.prediction.skill_model import Choice
from surg.prediction.timeline import draw_timelines
from surg.report.score_table import check_table
from surg.report.scores import Prediction
from surg.runs.model_file import load_model
from surg.runs.store import RunStore
from surg.study.times import to_seconds

if TYPE_CHECKING:
    from surg.report.timelines import Timelines


def predict(
    videos: str | Path | Sequence[str | Path],
    folder: str | Path = ".",
    *,
    trainee: str | None = None,
    start: float | str | None = None,
    end: float | str | None = None,
    comments: Comments | Mapping[str, Comments] = (),
    model: str | Path | None = None,
    backbone: str | None = None,
    sampler: str | None = None,
    weights: Weights = None,
    table: str | Path | None = None,
    head: AnyHead | None = None,
    split: str | None = None,
    loss: str | None = None,
    out: str | Path | None = None,
    device: str = "auto",
) -> Any:
    """Score video files, or folders of them. One that cannot be read is named in `problems`.

    `head`, `backbone`, `sampler`, `split` and `loss` narrow the choice of the model. `head` may
    come from `head_from_module`.
    `weights` says where the encoder's local weights are now, or is the
    `encoder_from_module` that training used.

    Ratings give a `Prediction`. With a `trainee`, it also uses that person's rated attempts.
    `start` and `end` say where the exercise lies, in seconds or as "m:ss". `comments` are those
    on a single video, or map video ids to theirs. `model` is a file from `save_model`, and `table`
    a CSV file to write or add to.

    Labels give timelines, which are written to `out`. With both, the `Prediction` has them as its
    `timelines`.
    """
    paths = [Path(path) for path in ([videos] if isinstance(videos, str | Path) else videos)]
    store = RunStore(folder)
    study, catalogue = store.study, Catalogue(store.study)
    wanted = Wanted(
        catalogue.add_heads([head])[0] if head else None, backbone, sampler, split, loss
    )
    trim = _trim(start, end)
    for_skill = {
        "comment": comments,
        "table": table,
        "trainee": trainee,
        "start": start,
        "end": end,
    }
    if model:
        refuse_options("a skill model", out=out)
        models = ChosenModels(skill=_saved_model(store, Path(model), wanted))
    else:
        if "skill" not in study.kinds:
            refuse_options("a workflow study", **for_skill)
        if "workflow" not in study.kinds:
            refuse_options("a skill model", out=out)
        needed = {"skill": any(for_skill.values()), "workflow": bool(out)}
        models = choose_models(store, catalogue, wanted, needed)
    if table and models.skill:
        check_table(Path(table), models.skill.model.dimensions)

    with new_scratch(study, weights, device) as scratch:
        timelines = None
        if models.workflow:  # first, as its decoding yields the skill model's frames too
            timelines = _draw(store, models, paths, scratch, Path(out or study.root / "timelines"))
        if not models.skill:
            return timelines
        scored, problems = score_videos(
            store, catalogue, models.skill, paths, comments, scratch, trainee, trim
        )
    forecasts = Forecasts(store)
    if not model:
        forecasts.keep(video for video in scored if video.setting == "video")
    problems = list(
        dict.fromkeys([*problems, *forecasts.problems, *(timelines or models).problems])
    )
    saved = Path(table) if table and scored else None
    used = models.skill.model
    result = Prediction(
        used.model(None), scored, problems, saved, timelines, used.dimensions, trainee, trim
    )
    if saved:
        result.save_table(saved)
    return result


def _trim(start: float | str | None, end: float | str | None) -> tuple[float, float] | None:
    if start is None and end is None:
        return None
    first = 0.0 if start is None else to_seconds(str(start))
    last = math.inf if end is None else to_seconds(str(end))
    if first is None or last is None or last <= first:
        raise SurgError("Give --start and a later --end in seconds or as m:ss, such as 95 or 1:35.")
    return first, last


def _saved_model(store: RunStore, path: Path, wanted: Wanted) -> Choice:
    refuse_options("--model", **vars(replace(wanted, head=None)))
    choice = Choice(load_model(path, store.format1))
    if wanted.head not in (None, choice.model.head):
        raise SurgError(f"{path} holds the head '{choice.model.head}'. Leave out --head.")
    return choice


def _draw(
    store: RunStore, models: ChosenModels, paths: Sequence[Path], scratch: Scratch, out: Path
) -> Timelines:
    from surg.report.timelines import Timelines, save_timeline  # matplotlib

    assert models.workflow
    out.mkdir(parents=True, exist_ok=True)  # fail before the slow part
    later = models.skill.model.features if models.skill else None
    timelines, problems = draw_timelines(store, models.workflow, paths, scratch, later)
    written = [path for timeline in timelines for path in save_timeline(timeline, out)]
    return Timelines(timelines, written, [*problems, *models.problems])
