"""Trains on a study's ratings: which heads, on which features and splits."""

from collections.abc import Sequence
from contextlib import suppress

from surg.cache import Cache
from surg.errors import Problem, SurgError, raise_errors, some
from surg.heads.contract import Head
from surg.heads.inputs import Inputs
from surg.heads.registry import HEADS
from surg.heads.skill.rated import RatedVideos
from surg.runs.learned_from import doubts_about
from surg.runs.splits import Split
from surg.runs.store import RunStore
from surg.study.model import Fold
from surg.study.splits import KNOWN, UNSEEN, WITH_HISTORY, TooSmall
from surg.train.feature_sets import extract_command, feature_sets
from surg.train.final import fit_final
from surg.train.grid import Grid, Material
from surg.workspace import study_problems

VERDICT_TRAINEES = 5  # with fewer, the report says that it cannot tell


def train_skill(grid: Grid, heads: Sequence[Head]) -> None:
    request, result = grid.request, grid.result
    raise_errors(study_problems(grid.study, grid.cache))
    plain = skill_material(grid.store)
    features = feature_sets(grid.cache, "skill", request)
    ratings = grid.study.require_ratings()
    needs_comments = any(head.settings == ("comments",) for head in heads)
    if not ratings.comments and (needs_comments or "comments" in request.settings):
        raise SurgError("The rating sheet has no comments. Add a `comment` column to train on.")
    if left_out := sorted(ratings.targets.keys() - set(plain.inputs.videos)):
        result.add(Problem(_left_out(left_out, len(ratings.targets))))
    splits = _splits(grid, plain.inputs.videos)

    def train(head: Head, material: Material) -> None:
        for split, folds in splits:
            if _suits(head, split):
                grid.train(head, material, split, folds)

    baselines = [head for head in HEADS.values() if head.kind == "skill" and head.baseline]
    models = [head for head in heads if not head.baseline]
    for head in baselines + [head for head in models if "features" not in head.reads]:
        train(head, plain)
    on_features = [head for head in models if "features" in head.reads]
    for backbone, sampler in features if on_features else ():
        with result.going_on():
            material = skill_material(grid.store, backbone, sampler)
            is_added = grid.cache.is_added(backbone, sampler)
            for head in on_features:
                if is_added and "motion" in head.reads and not grid.cache.listed("motion"):
                    message = f"'{head.name}' reads motion too, which only `surg extract` measures."
                    result.add(Problem(message, notice=not request.heads))
                    continue
                train(head, material)
                if head.predicts_by_default and not is_added:
                    with result.going_on():
                        final = fit_final(grid.store, grid.catalogue, head, material)
                        result.add(*doubts_about(grid.store, final))


def skill_material(
    store: RunStore, backbone: str | None = None, sampler: str | None = None
) -> Material:
    """The rated videos that any feature set holds, so that all models see the same ones."""
    ratings, videos = store.study.require_ratings(), list(store.fingerprints.durations)
    if not videos:
        raise SurgError(
            f"No rated video has features in {store.cache.path}. Run `surg extract` first."
        )
    if backbone:
        _require_all(store.cache, videos, backbone, sampler)
    inputs = Inputs(store.cache, videos, backbone=backbone, sampler=sampler, ratings=ratings)
    return Material(inputs, RatedVideos.of(ratings, videos))


def _require_all(cache: Cache, videos: Sequence[str], backbone: str, sampler: str | None) -> None:
    features = cache.features(backbone, sampler)
    if missing := [video for video in videos if video not in features]:
        command = extract_command(cache, backbone, sampler)
        raise SurgError(
            f"Nothing was trained on {backbone} ({sampler}): it lacks {len(missing)} of the "
            f"{len(videos)} videos ({some(missing)}). Run `{command}`."
        )


def _splits(grid: Grid, videos: Sequence[str]) -> list[tuple[Split, Sequence[Fold]]]:
    """The split that was asked for and, with all its folds, the verdict's two."""
    split = grid.store.split("skill", grid.request.split, save=True)
    splits: list[tuple[Split, Sequence[Fold]]] = [(split, grid.asked_folds(split))]
    is_whole = len(splits[0][1]) == len(split.folds)
    trainees = {grid.study.require_ratings().trainees.get(video) for video in videos}
    if is_whole and split.name != UNSEEN and len(trainees) >= VERDICT_TRAINEES:
        with grid.result.going_on():
            unseen = grid.store.split("skill", UNSEEN, save=True)
            splits.append((unseen, unseen.folds))
    if is_whole and split.name != KNOWN and len(trainees) >= VERDICT_TRAINEES:
        with suppress(TooSmall):  # nobody has enough rated attempts yet
            known = grid.store.split("skill", KNOWN)
            splits.append((known, known.folds))
    return splits


def _suits(head: Head, split: Split) -> bool:
    """Unless it is asked for, only quick heads are tested on trainees' later attempts."""
    if head.needs_history:
        return split.name in WITH_HISTORY
    return split.name != KNOWN or head.baseline or head.predicts_by_default


def _left_out(videos: Sequence[str], rated: int) -> str:
    return (
        f"{len(videos)} of the {rated} rated videos have no features and were left out of every "
        f"model: {some(videos)}. Run `surg extract`, which adds them or says what is wrong with "
        "them, and train again. To do without a video, delete its rows from the rating sheet."
    )
