"""Trains a skill study: which models, on which folds, and what is already done."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from surg.cache import Cache
from surg.errors import Problem, SurgError, raise_errors, some, unknown
from surg.study.model import Fold, Study
from surg.study.splits import UNSEEN, TooSmall, skill_folds
from surg.train.runs import Model, load_runs
from surg.train.skill.examples import Examples, load_examples
from surg.train.skill.head import SETTINGS, Head, Lesson
from surg.train.skill.ledger import Ledger, Tally, title
from surg.train.skill.registry import HEADS
from surg.video import SAMPLERS
from surg.workspace import study_problems

VERDICT_TRAINEES = 5  # with fewer, the report says that it cannot tell


@dataclass
class SkillTraining:
    folder: Path
    tallies: dict[Model, Tally] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def __str__(self) -> str:
        lines = []
        for split in dict.fromkeys(model.split for model in self.tallies):
            purpose = ", which holds out every trainee for the verdict" * (split == UNSEEN)
            lines.append(f"Runs on the {split} split{purpose}:")
            lines += [f"  {title(m)}: {n}" for m, n in self.tallies.items() if m.split == split]
        ending = [f"They are in {self.folder}", "Next: surg evaluate --report"]
        return "\n".join([*lines, *ending] if lines else [])

    @contextmanager
    def going_on(self) -> Iterator[None]:
        """What stops one model is reported, and the others are still trained."""
        try:
            yield
        except SurgError as error:
            if Problem(str(error)) not in self.problems:
                self.problems.append(Problem(str(error)))


def train_skill(
    study: Study,
    cache: Cache,
    *,
    folds: Sequence[int],
    backbones: Sequence[str],
    heads: Sequence[str],
    split: str | None,
    samplers: Sequence[str],
    settings: Sequence[str],
    seeds: int | None,
    epochs: int | None,
    device: str,
) -> SkillTraining:
    """See `surg.train.heads.train_heads`."""
    _check_names("skill head", heads, HEADS)
    _check_names("setting", settings, SETTINGS)
    raise_errors(study_problems(study, cache))
    examples = load_examples(study, cache)
    feature_sets = _feature_sets(cache, backbones, samplers)
    if not examples.ratings.comments and ("comments" in settings or "text-only" in heads):
        raise SurgError("The rating sheet has no comments. Add a `comment` column to train on.")

    result = SkillTraining(study.runs_dir)
    left_out = sorted(examples.ratings.targets.keys() - set(examples.ids))
    if left_out:
        result.problems.append(Problem(_left_out(left_out, len(examples.ratings.targets))))
    splits = _splits(study, examples, split, folds, result)
    first = study.settings.seed
    ledger = Ledger(study, load_runs(study.runs_dir), range(first, first + (seeds or 1)), left_out)

    def train(head: Head, seen: Examples) -> None:
        recipe = head.recipe(study.settings)
        if epochs and "epochs" in recipe:
            recipe = recipe | {"epochs": epochs}
        for setting in head.settings:
            if setting == "comments" and not seen.ratings.comments:
                continue
            if settings and setting not in settings and not head.baseline:
                continue
            lesson = Lesson(seen, setting, recipe, device)
            for name, all_folds, numbers in splits:
                model = Model("skill", head.name, name, seen.backbone, seen.sampler, setting)
                with result.going_on():
                    result.tallies[model] = ledger.update(model, head, lesson, all_folds, numbers)
            if head.fit_all:
                with result.going_on():
                    head.fit_all(study, lesson)

    chosen = [head for head in HEADS.values() if not heads or head.name in heads]
    for head in HEADS.values():
        if head.baseline:
            train(head, examples)
    if models := [head for head in chosen if not head.baseline]:
        for backbone, sampler in feature_sets:
            with result.going_on():
                featured = examples.using(backbone, sampler)
                for head in models:
                    train(head, featured)
    return result


def _check_names(kind: str, names: Sequence[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)


def _feature_sets(
    cache: Cache, backbones: Sequence[str], samplers: Sequence[str]
) -> list[tuple[str, str | None]]:
    cached = cache.listed()
    _check_names("sampler", samplers, SAMPLERS)
    for backbone in backbones:
        if backbone not in dict(cached):
            error = unknown("cached backbone", backbone, dict(cached))
            raise SurgError(f"{error} To add one, run `surg extract --backbone NAME`.")
    named = [(name, own) for name, own in cached if not backbones or name in backbones]
    for sampler in samplers:
        if sampler not in (own for _, own in named):
            raise SurgError(
                f"{', '.join(dict(named))}: nothing is cached for the {sampler} sampler. "
                f"Run `surg extract` with `--sampler {sampler}` first."
            )
    return [(name, own) for name, own in named if not samplers or own in samplers]


def _splits(
    study: Study,
    examples: Examples,
    asked: str | None,
    numbers: Sequence[int],
    result: SkillTraining,
) -> list[tuple[str, list[Fold], set[int]]]:
    """Each split's name, its folds, and the numbers of those to train."""
    name, folds = _folds(study, examples, asked)
    known = {fold.number for fold in folds}
    if absent := sorted(set(numbers) - known):
        raise SurgError(
            f"The {name} split has no fold {absent[0]}. "
            f"Choose from: {', '.join(map(str, sorted(known)))}."
        )
    due = set(numbers) or known
    splits = [(name, folds, due)]
    people = {examples.ratings.trainees.get(video) for video in examples.ids}
    if due == known and name != UNSEEN and len(people) >= VERDICT_TRAINEES:
        with result.going_on():
            name, folds = _folds(study, examples, UNSEEN)
            splits.append((name, folds, {fold.number for fold in folds}))
    return splits


def _folds(study: Study, examples: Examples, asked: str | None) -> tuple[str, list[Fold]]:
    """The split is drawn over all rated videos. Others stand in for a lost validation part."""
    known = examples.cache.identities
    contents = {video: known[video]["content"] for video in examples.ratings.targets}
    drawn = skill_folds(study, asked, contents)
    if len(examples.ids) < len(contents):
        with suppress(TooSmall):
            return skill_folds(study, asked, {v: contents[v] for v in examples.ids}, save=False)
    return drawn


def _left_out(videos: Sequence[str], rated: int) -> str:
    return (
        f"{len(videos)} of the {rated} rated videos have no features and were left out of every "
        f"model: {some(videos)}. Run `surg extract`, which adds them or says what is wrong with "
        "them, and train again. To do without a video, delete its rows from the rating sheet."
    )
