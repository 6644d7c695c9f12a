"""New videos' skill scores, with their intervals and warnings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from surg.cache import Entry
from surg.errors import Problem, SurgError, require_known
from surg.heads.catalogue import Catalogue
from surg.heads.skill.activity import OPEN, Span
from surg.prediction.history import History, find_trainee
from surg.prediction.predictor import Extracted, Scratch
from surg.prediction.scorer import Score, ScoredVideo, Scorer
from surg.prediction.skill_model import Choice
from surg.prediction.videos import find_videos, framed, framing_warnings
from surg.runs.learned_from import learned_from
from surg.runs.model_file import SkillModel
from surg.runs.store import RunStore
from surg.study.model import Rating, Ratings
from surg.text import clean_name
from surg.video import Video

__all__ = ["Comments", "Score", "ScoredVideo", "score_videos"]

Comments = str | Sequence[str]


def score_videos(
    store: RunStore,
    catalogue: Catalogue,
    choice: Choice,
    paths: Sequence[Path],
    comments: Comments | Mapping[str, Comments],
    scratch: Scratch,
    trainee: str | None = None,
    trim: Span | None = None,
) -> tuple[list[ScoredVideo], list[Problem]]:
    """`trim` is the exercise's start and end in seconds. One that is None, 0 or inf is found."""
    study, model = store.study, choice.model
    scorer, span = Scorer(model, catalogue), _checked(trim or OPEN)
    history = None if trainee is None else _history(store, scorer, trainee)
    videos, problems = find_videos(paths, study, model.framing.fps)
    learned_on = _training_entries(model, store)
    videos = framed(videos, model.framing, study, store.cache, learned_on)
    videos = [_trimmed(video, span) for video in videos]
    said = _comments_by_video(comments, videos)
    if "video" not in model.ensembles and not all(said.get(video.id) for video in videos):
        raise SurgError(f"'{model.head}' reads comments alone. Give one with --comment.")
    texts = [text for texts in said.values() for text in texts if "comments" in model.ensembles]
    trained_on = {store.cache.identities[video]["content"] for video in learned_on}
    sheet = study.ratings or Ratings((), model.scale, ())
    known = store.cache.identities if sheet.spans or sheet.finished else {}
    listed_as = {known[video]["content"]: video for video in sheet.listed if video in known}

    scored = []
    new = scratch.extract(scorer.predictor, videos, texts)
    for video in new.videos:
        content, own = new.cache.identities[video.id]["content"], said.get(video.id, [])
        listed = listed_as.get(content, "") if span == OPEN else ""
        remarks = tuple(Rating(video.id, None, (), comment) for comment in own)
        spans = {video.id: sheet.spans.get(listed, span)}
        inputs = new.inputs(video, ratings=Ratings((), model.scale, remarks, spans=spans))
        setting, unused = _setting(model, new, own)
        declined = scorer.declines(inputs, sheet.finished.get(listed))
        earlier = history and history.for_video(content)
        result = scorer.score(inputs, clean_name(str(video.path)), declined, setting, earlier)
        if not declined:
            result.warnings.extend(unused)
            if earlier and not result.history:
                result.warnings.append(f"{trainee} has no other rated attempt to go by.")
            if content in trained_on:
                result.warnings.append("The model was trained on this video, so this is no test.")
        result.warnings.extend([*framing_warnings(model.framing, study), *choice.warnings])
        scored.append(result)
    return scored, [*choice.problems, *problems, *new.problems]


def _history(store: RunStore, scorer: Scorer, name: str) -> History:
    trainee = find_trainee(store.study.ratings, name)
    if not scorer.uses_history:
        remedy = "Train it again" if scorer.predictor.head.read else "Use the `auto` head"
        raise SurgError(
            f"This '{scorer.model.head}' model cannot use a trainee's rated attempts. {remedy}, "
            "with no --split, or leave out --trainee."
        )
    return History.of(store, scorer.model, trainee)


def _checked(trim: Span) -> Span:
    start, end = trim[0] or 0, math.inf if trim[1] is None else trim[1]
    if not 0 <= start < end:
        raise SurgError(
            f"The start ({start:g} s) must be 0 or more, and before the end ({end:g} s)."
        )
    return start or None, end if math.isfinite(end) else None


def _trimmed(video: Video, span: Span) -> Video:
    if span == OPEN:
        return video
    start, end = video.trim or (0, math.inf)
    trim = span[0] or start, span[1] or end
    return replace(video, trim=trim if trim[0] < trim[1] else (span[0] or 0, span[1] or math.inf))


def _training_entries(model: SkillModel, store: RunStore) -> dict[str, Entry]:
    """The features that the model learned from, if this is its study."""
    videos = learned_from(store, model)
    if not videos or (model.backbone, model.sampler) not in store.cache.listed():
        return {}
    entries = store.cache.features(model.backbone, model.sampler).entries
    return {video: entries[video] for video in videos if video in entries}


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


def _setting(model: SkillModel, new: Extracted, comments: list[str]) -> tuple[str, list[str]]:
    """With a warning, if the comments go unused."""
    if not comments:
        return "video", []
    if "comments" not in model.ensembles:
        return "video", ["The comments were not used: the model was not trained on today's."]
    if not new.cache.listed("texts") and "video" in model.ensembles:
        return "video", ["The comments were not used: they could not be encoded."]
    return "comments", []
