"""A study's folds under any split's name. Its ratings and its labels share each split."""

from collections.abc import Collection, Mapping, Sequence

from surg.errors import Problem, require_known
from surg.study.model import Fold, Kind, Study
from surg.study.splits import FOR_VERDICT, TooSmall, skill, skill_split
from surg.study.workflow.splits import SPLITS, workflow_folds


def split_names(study: Study) -> list[str]:
    """The default comes first."""
    names = [*SPLITS, *skill.NAMES] if study.labels else list(skill.NAMES)
    return list(dict.fromkeys([default_split(study), *names]))


def default_split(study: Study) -> str:
    if study.settings.split.name:
        return study.settings.split.name
    if study.labels and (study.labels.has_split or not study.ratings):
        return SPLITS[0]
    name = skill.default_name(study)
    # Where only some videos' people are known, `video` would divide them and `trainee` needs all.
    return SPLITS[0] if name == "video" and study.people else name


def study_folds(
    study: Study,
    kind: Kind,
    name: str | None,
    contents: Mapping[str, str],
    *,
    save: bool = False,
    earlier: Sequence[Fold] = (),
) -> tuple[str, list[Fold], list[Problem]]:
    """The split's name, its folds over the videos of one `kind`, and what users should know.

    See `workflow_folds` for the other arguments. Nothing may train on an error.
    """
    if name and not (kind == "skill" and name in FOR_VERDICT):
        require_known("split", [name], split_names(study))
    if (chosen := name or default_split(study)) not in SPLITS:
        return skill_split(study, name, contents, save=save, kind=kind)
    name, folds, problems = workflow_folds(study, chosen, contents, save=save, earlier=earlier)
    if not study.ratings or not all(problem.notice for problem in problems):
        return name, folds, problems
    folds = [limited(fold, study.videos_for(kind)) for fold in folds]
    if not (folds := [fold for fold in folds if fold.test]):
        raise TooSmall(f"The '{name}' split tests no video for {kind}. Choose another split.")
    return name, folds, problems


def limited(fold: Fold, videos: Collection[str]) -> Fold:
    parts = [tuple(video for video in part if video in videos) for part in fold.parts().values()]
    return Fold(fold.number, *parts)
