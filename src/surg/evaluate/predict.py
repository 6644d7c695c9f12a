"""`surg predict`: score new videos with a study's model, or with a saved one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from surg.cache import Cache
from surg.check import load
from surg.errors import SurgError, unknown
from surg.evaluate.predict_choice import choose_model
from surg.evaluate.predict_scores import Prediction, Score, Scored, check_table_path
from surg.evaluate.predict_trust import margins, model_warnings, video_warnings
from surg.evaluate.predict_videos import find_videos
from surg.extract.replay import extract_like
from surg.study.model import Study
from surg.train.skill.auto_inputs import comment_block, video_blocks
from surg.train.skill.auto_model import SavedModel, load_model
from surg.train.skill.examples import TEXT_ENCODER
from surg.video import Video

Comments = str | Sequence[str]


def predict(
    videos: str | Path | Sequence[str | Path],
    folder: str | Path = ".",
    *,
    comments: Comments | Mapping[str, Comments] = (),
    model: str | Path | None = None,
    backbone: str | None = None,
    sampler: str | None = None,
    weights: str | Path | None = None,
    table: str | Path | None = None,
    device: str = "auto",
) -> Any:
    """Score video files, or folders of them. One that cannot be read is named in `problems`.

    `comments` are those on a single video, or map video ids to theirs. `model` is a file from
    `save_model`, and `weights` says where its encoder's local weights are now. `table` is a CSV
    file to write. A skill study gives a `Prediction`, a workflow study its timelines.
    """
    paths = [Path(path) for path in ([videos] if isinstance(videos, str | Path) else videos)]
    if model and (backbone or sampler):
        raise SurgError(
            "--backbone and --sampler choose among a study's models. Drop them, or --model."
        )
    study, cache = load(folder)
    if study.kind == "workflow" and not model:
        from surg.evaluate.timeline import predict_workflow

        if comments or sampler or weights:
            raise SurgError("--comment, --sampler and --weights belong to skill studies.")
        return predict_workflow(paths, study, cache, backbone=backbone, table=table, device=device)
    if table:
        check_table_path(Path(table))
    if model:
        chosen, warnings = load_model(Path(model)), list[str]()
    else:
        chosen, warnings = choose_model(study, cache, backbone, sampler)
    recipe = chosen.features | ({"weights": str(weights)} if weights else {})

    found, problems = find_videos(paths, study, chosen.view)
    said = _comments_by_video(comments, found)
    texts = sorted({text for own in said.values() for text in own})
    with TemporaryDirectory(prefix="surg-") as scratch:
        made, failures = extract_like(
            recipe, found, Path(scratch), device=device, study=study,
            texts=texts if "comments" in chosen.scorers else (),
        )  # fmt: skip
        done = made.features(chosen.backbone, chosen.sampler) if made.listed() else {}
        trained_on = _training_contents(chosen, study, cache)
        scored = []
        for video in (video for video in found if video.id in done):
            own = _score(chosen, made, video, said.get(video.id, []))
            if made.identities[video.id]["content"] in trained_on:
                own.warnings.append(
                    "The model was trained on this video, so this is no test of it."
                )
            own.warnings.extend(warnings)
            scored.append(own)
    result = Prediction(chosen.backbone, chosen.sampler, scored, [*problems, *failures])
    if table and scored:
        result.save_table(Path(table))
    return result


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


def _score(model: SavedModel, cache: Cache, video: Video, comments: Sequence[str]) -> Scored:
    blocks = video_blocks(cache, [video.id], model.backbone, model.sampler)
    warnings = list(video_warnings(model, blocks))
    setting = "video"
    if comments and "comments" not in model.scorers:
        warnings.append("The comments were not used, because the model was trained without any.")
    elif comments and not cache.listed("texts"):
        warnings.append("The comments were not used, because they could not be encoded.")
    elif comments:
        setting = "comments"
        blocks |= comment_block([cache.texts(TEXT_ENCODER, comments)])
    values = model.scorers[setting](blocks)[0].clip(*model.scale)
    margin = margins(model.truth, model.held_out[setting])
    rows = np.column_stack([values, values - margin, values + margin]).clip(*model.scale).tolist()
    scores = {name: Score(*row) for name, row in zip(model.dimensions, rows, strict=True)}
    warnings += model_warnings(model, setting)
    return Scored(video.id, str(video.path), setting, scores, warnings)
