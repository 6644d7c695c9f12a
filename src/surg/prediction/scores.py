"""New videos' skill scores, with their intervals and warnings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from surg.cache import Entry
from surg.errors import Problem, SurgError, require_known
from surg.heads.catalogue import Catalogue
from surg.heads.contract import Learned
from surg.heads.skill.auto.blocks import video_blocks
from surg.prediction.choice import head_to_apply
from surg.prediction.predictor import Extracted, Predictor, Scratch
from surg.prediction.skill_model import Choice
from surg.prediction.trust import evidence, margins, model_warnings, video_warnings
from surg.prediction.videos import find_videos, framed, framing_warnings
from surg.runs.model_file import SkillModel
from surg.runs.store import RunStore
from surg.study.model import Rating, Ratings
from surg.train.final import DESCRIBED_BY
from surg.video import Video

Comments = str | Sequence[str]


class Score(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class ScoredVideo:
    video: str
    file: str
    setting: str  # "comments" if they were used, else "video"
    scores: dict[str, Score]
    warnings: list[str]


def score_videos(
    store: RunStore,
    catalogue: Catalogue,
    choice: Choice,
    paths: Sequence[Path],
    comments: Comments | Mapping[str, Comments],
    scratch: Scratch,
) -> tuple[list[ScoredVideo], list[Problem]]:
    study, model = store.study, choice.model
    predictor = _predictor(model, catalogue)
    videos, problems = find_videos(paths, model.framing.fps)
    learned_on = _training_entries(model, store)
    videos = framed(videos, model.framing, study, store.cache, learned_on)
    said = _comments_by_video(comments, videos)
    if "video" not in model.ensembles and not all(said.get(video.id) for video in videos):
        raise SurgError(f"'{model.head}' reads comments alone. Give one with --comment.")
    texts = [text for texts in said.values() for text in texts if "comments" in model.ensembles]
    trained_on = {store.cache.identities[video]["content"] for video in learned_on}
    of_model = {setting: list(model_warnings(model, setting)) for setting in model.ensembles}

    scored = []
    new = scratch.extract(predictor, videos, texts)
    for video in new.videos:
        result = _score(model, predictor, new, video, said.get(video.id, []))
        result.warnings.extend(of_model[result.setting])
        if new.cache.identities[video.id]["content"] in trained_on:
            result.warnings.append("The model was trained on this video, so this is no test.")
        result.warnings.extend([*framing_warnings(model.framing, study), *choice.warnings])
        scored.append(result)
    return scored, [*choice.problems, *problems, *new.problems]


def _predictor(model: SkillModel, catalogue: Catalogue) -> Predictor:
    version = model.method.code["head"]
    members: dict[str | None, list[Learned]] = {
        setting: [Learned(w, model.method.recipe, version=version) for w in ensemble.members]
        for setting, ensemble in model.ensembles.items()
    }
    head = head_to_apply(catalogue, "skill", model.head, version)
    return Predictor(head, model.model(None), members, model.features)


def _training_entries(model: SkillModel, store: RunStore) -> dict[str, Entry]:
    """The features that the model learned from, if this is its study."""
    learned = next(iter(model.ensembles.values())).inputs.get("ratings")
    is_cached = (model.backbone, model.sampler) in store.cache.listed()
    if not is_cached or learned != store.fingerprints.one(model.model(None), "ratings"):
        return {}
    entries = store.cache.features(model.backbone, model.sampler).entries
    return {video: entries[video] for video in store.study.videos_for("skill") if video in entries}


def _comments_by_video(
    comments: Comments | Mapping[str, Comments], videos: Sequence[Video]
) -> dict[str, list[str]]:
    ids = [video.id for video in videos]
    if not isinstance(comments, Mapping):
        if comments and len(ids) > 1:
            raise SurgError("Comments are about one video. Score each commented video on its own.")
        comments = {ids[0]: comments}
    require_known("video for comments", comments, ids)
    said = {}
    for video, given in comments.items():
        texts = [given] if isinstance(given, str) else given
        said[video] = [text.strip() for text in texts if text.strip()]
    return said


def _score(
    model: SkillModel, predictor: Predictor, new: Extracted, video: Video, comments: list[str]
) -> ScoredVideo:
    remarks = tuple(Rating(video.id, None, (), comment) for comment in comments)
    inputs = new.inputs(video, ratings=Ratings((), model.scale, remarks))
    warnings = list(video_warnings(model, video_blocks(inputs.declaring(DESCRIBED_BY))))
    setting = "video"
    if comments and "comments" not in model.ensembles:
        warnings.append("The comments were not used: the model was not trained on today's.")
    elif comments and not new.cache.listed("texts") and "video" in model.ensembles:
        warnings.append("The comments were not used: they could not be encoded.")
    elif comments:
        setting = "comments"

    truth, held_out, _ = evidence(model, setting)
    values = predictor.apply(inputs, setting)[0].astype(float).clip(*model.scale)
    margin = margins(truth, held_out)
    low, high = (values - margin).clip(*model.scale), (values + margin).clip(*model.scale)
    scores = map(Score, values.tolist(), low.tolist(), high.tolist())
    by_dimension = dict(zip(model.dimensions, scores, strict=True))
    return ScoredVideo(video.id, str(video.path), setting, by_dimension, warnings)
