"""`surg predict`: score new videos with a study's model, or with a saved one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from surg.errors import SurgError, raise_errors, refuse_options
from surg.heads.catalogue import AnyHead, Catalogue
from surg.prediction.choice import Wanted
from surg.prediction.predictor import Weights
from surg.prediction.scores import Comments, score_videos
from surg.prediction.skill_model import Choice, choose_skill_model
from surg.prediction.timeline import draw_timelines
from surg.prediction.timeline_model import choose_timeline_model
from surg.report.scores import Prediction, check_table_path
from surg.runs.model_file import load_model
from surg.runs.store import RunStore


def predict(
    videos: str | Path | Sequence[str | Path],
    folder: str | Path = ".",
    *,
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

    A skill study gives a `Prediction`. `comments` are those on a single video, or map video ids to
    theirs. `model` is a file from `save_model`, and `table` a CSV file to write.

    A workflow study gives timelines, and writes them to `out`.
    """
    paths = [Path(path) for path in ([videos] if isinstance(videos, str | Path) else videos)]
    store = RunStore(folder)
    catalogue = Catalogue(store.study)
    wanted = Wanted(
        catalogue.add_heads([head])[0] if head else None, backbone, sampler, split, loss
    )

    if store.study.kind == "workflow" and not model:
        from surg.report.timelines import Timelines, save_timeline  # matplotlib

        refuse_options("a workflow study", comment=comments, sampler=sampler, table=table)
        raise_errors(store.study.problems)
        chosen = choose_timeline_model(store, catalogue, wanted)
        target = Path(out) if out else store.study.root / "timelines"
        target.mkdir(parents=True, exist_ok=True)  # fail before the slow part
        timelines, problems = draw_timelines(store, chosen, paths, weights, device)
        written = [path for timeline in timelines for path in save_timeline(timeline, target)]
        return Timelines(timelines, written, problems)

    refuse_options("a skill model", out=out)
    if table:
        check_table_path(Path(table))
    if model:
        refuse_options("--model", backbone=backbone, sampler=sampler, split=split, loss=loss)
        choice = Choice(load_model(Path(model), store.format1))
        if wanted.head not in (None, choice.model.head):
            raise SurgError(f"{model} holds the head '{choice.model.head}'. Leave out --head.")
    else:
        choice = choose_skill_model(store, catalogue, wanted)
    scored, problems = score_videos(store, catalogue, choice, paths, comments, weights, device)
    saved = Path(table) if table and scored else None
    result = Prediction(choice.model.model(None), scored, problems, saved)
    if saved:
        result.save_table(saved)
    return result
