"""Scores for a study's own videos, from its cache. Nothing is decoded or encoded."""

from collections.abc import Iterable
from functools import cache

from surg.heads.catalogue import Catalogue
from surg.heads.inputs import Inputs
from surg.prediction.history import History
from surg.prediction.scorer import ScoredVideo, Scorer
from surg.prediction.skill_model import Choice
from surg.runs.learned_from import learned_from
from surg.runs.store import RunStore


def score_cached(
    store: RunStore,
    catalogue: Catalogue,
    choice: Choice,
    videos: Iterable[str],
    *,
    history: bool = True,
) -> dict[str, ScoredVideo]:
    """Those of `videos` that have features. With `history`, the trainee's other ratings are used.

    A video that the model learned from is declined as it was when held out. Its scores are no test.
    """
    model, ratings = choice.model, store.study.require_ratings()
    if (model.backbone, model.sampler) not in store.cache.listed():
        return {}
    scorer, entries = Scorer(model, catalogue), store.cache.features(model.backbone, model.sampler)
    motion = store.cache.output("motion")
    row_of = {video: row for row, video in enumerate(learned_from(store, model))}
    history_of = cache(lambda trainee: History.of(store, model, trainee))

    scored = {}
    for video in (video for video in videos if video in entries and video in motion):
        inputs = Inputs(store.cache, [video], (), model.backbone, model.sampler, ratings)
        if video in row_of:
            declined = model.declined.get(row_of[video])
        else:
            declined = scorer.declines(inputs, ratings.finished.get(video))
        own = None
        if history and scorer.uses_history and video in ratings.trainees:
            content = store.cache.identities[video]["content"]
            own = history_of(ratings.trainees[video]).for_video(content)
        file = str(store.study.videos[video].path) if video in store.study.videos else ""
        scored[video] = scorer.score(inputs, file, declined, history=own)
        scored[video].warnings.extend(choice.warnings)
    return scored
