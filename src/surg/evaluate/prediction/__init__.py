"""`surg predict`: score new videos with a study's model, or with a saved one."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from surg.cache import Cache
from surg.errors import Problem, SurgError, unknown
from surg.evaluate.prediction.choice import choose_model
from surg.evaluate.prediction.scores import Prediction, Score, Scored, check_table_path
from surg.evaluate.prediction.trust import margins, model_warnings, video_warnings
from surg.evaluate.prediction.videos import find_videos
from surg.extract.encoders import Encoder
from surg.extract.replay import extract_like
from surg.study.model import Study
from surg.train.heads import refuse_options
from surg.train.skill.auto.inputs import comment_block, take, video_blocks
from surg.train.skill.auto.model import SavedModel, load_model
from surg.train.skill.examples import TEXT_ENCODER
from surg.video import Video
from surg.workspace import load_study

Comments = str | Sequence[str]


def predict(
    videos: str | Path | Sequence[str | Path],
    folder: str | Path = ".",
    *,
    comments: Comments | Mapping[str, Comments] = (),
    model: str | Path | None = None,
    backbone: str | None = None,
    sampler: str | None = None,
    weights: str | Path | Encoder | None = None,
    table: str | Path | None = None,
    head: str | None = None,
    split: str | None = None,
    out: str | Path | None = None,
    device: str = "auto",
) -> Any:
    """Score video files, or folders of them. One that cannot be read is named in `problems`.

    A skill study gives a `Prediction`. `comments` are those on a single video, or map video ids to
    theirs. `model` is a file from `save_model`. `weights` says where the encoder's local weights
    are now, or is the `encoder_from_module` that training used. `table` is a CSV file to write.

    A workflow study gives timelines, by the model of `head` and `split`, and writes them to `out`.
    """
    paths = [Path(path) for path in ([videos] if isinstance(videos, str | Path) else videos)]
    study, cache = load_study(folder)
    if study.kind == "workflow" and not model:
        from surg.evaluate.timeline import predict_workflow

        refuse_options(
            "a workflow study", comment=comments, sampler=sampler, weights=weights, table=table
        )
        found, problems = find_videos(
            paths, study, study.settings.video.model_dump() | {"trim": None}
        )
        timelines = predict_workflow(
            found, study, cache, head=head, backbone=backbone, split=split,
            out=Path(out) if out else None, device=device,
        )  # fmt: skip
        timelines.problems.extend(problems)
        return timelines

    refuse_options("a skill model", head=head not in (None, "auto"), split=split, out=out)
    if table:
        check_table_path(Path(table))
    if model:
        refuse_options("--model", backbone=backbone, sampler=sampler)
        chosen, warnings = load_model(Path(model)), list[str]()
    else:
        chosen, warnings = choose_model(study, cache, backbone, sampler)
    found, problems = find_videos(paths, study, chosen.view)
    said = _comments_by_video(comments, found)
    trained_on = _training_contents(chosen, study, cache)

    scored = []
    with TemporaryDirectory(prefix="surg-", ignore_cleanup_errors=True) as scratch:
        made, failures = _extract(chosen, found, said, Path(scratch), study, weights, device)
        done = made.features(chosen.backbone, chosen.sampler) if made.listed() else ()
        readable = [video for video in found if video.id in done]
        for own in _score(chosen, made, readable, said):
            if made.identities[own.video]["content"] in trained_on:
                own.warnings.append("The model was trained on this video, so this is no test.")
            own.warnings.extend(warnings)
            scored.append(own)
    written = Path(table) if table and scored else None
    result = Prediction(chosen.backbone, chosen.sampler, scored, [*problems, *failures], written)
    if written:
        result.save_table(written)
    return result


def _extract(
    model: SavedModel,
    videos: Sequence[Video],
    comments: Mapping[str, list[str]],
    scratch: Path,
    study: Study,
    weights: str | Path | Encoder | None,
    device: str,
) -> tuple[Cache, list[Problem]]:
    encoder = weights if isinstance(weights, Encoder) else None
    recipe = model.features | ({"weights": str(weights)} if weights and not encoder else {})
    texts = [text for own in comments.values() for text in own if "comments" in model.scorers]
    return extract_like(
        recipe, videos, scratch, texts=texts, device=device, study=study, encoder=encoder
    )


def _comments_by_video(
    comments: Comments | Mapping[str, Comments], videos: Sequence[Video]
) -> dict[str, list[str]]:
    ids = [video.id for video in videos]
    if not isinstance(comments, Mapping):
        if comments and len(ids) > 1:
            raise SurgError("Comments are about one video. Score each commented video on its own.")
        comments = {ids[0]: comments}
    said = {}
    for video, texts in comments.items():
        if video not in ids:
            raise unknown("video for comments", video, ids)
        texts = [texts] if isinstance(texts, str) else texts
        said[video] = [text.strip() for text in texts if text.strip()]
    return said


def _training_contents(model: SavedModel, study: Study, cache: Cache) -> set[str]:
    """The checksums of the videos that the model learned from, if this is its study."""
    if not study.ratings or study.ratings.fingerprint != model.inputs["labels"]:
        return set()
    return {
        cache.index[video]["content"] for video in study.ratings.targets if video in cache.index
    }


def _score(
    model: SavedModel, cache: Cache, videos: Sequence[Video], said: Mapping[str, list[str]]
) -> Iterator[Scored]:
    if not videos:
        return
    every = video_blocks(cache, [video.id for video in videos], model.backbone, model.sampler)
    margin = {name: margins(model.truth, scores) for name, scores in model.held_out.items()}
    doubts = {name: list(model_warnings(model, name)) for name in model.scorers}
    for row, video in enumerate(videos):
        blocks = take(every, np.array([row]))
        warnings, setting = list(video_warnings(model, blocks)), "video"
        comments = said.get(video.id)
        if comments and "comments" not in model.scorers:
            warnings.append("The comments were not used: the model was trained without any.")
        elif comments and not cache.listed("texts"):
            warnings.append("The comments were not used: they could not be encoded.")
        elif comments:
            setting = "comments"
            blocks |= comment_block([cache.texts(TEXT_ENCODER, comments)])
        values = model.scorers[setting](blocks)[0].clip(*model.scale)
        ends = (values[:, None] + margin[setting][:, None] * [-1, 1]).clip(*model.scale)
        scores = dict(
            zip(model.dimensions, map(Score, values.tolist(), *ends.T.tolist()), strict=True)
        )
        yield Scored(video.id, str(video.path), setting, scores, warnings + doubts[setting])
