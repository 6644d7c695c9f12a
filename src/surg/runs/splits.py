"""The folds that models are trained on, and that saved runs are held to."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from surg.cache import Cache
from surg.errors import Problem, SurgError, raise_errors
from surg.progress import log
from surg.study.folds import limited, study_folds
from surg.study.model import Fold, Study
from surg.study.splits import FOR_VERDICT, NEXT, TooSmall

# Under these, validation is only borrowed from the training side. The folds of the paper's skill
# splits differ in nothing else, and a user's own split is taken as it stands.
LEAVE_OUT = ("louo", "loso", NEXT, *FOR_VERDICT, "surgery")


@dataclass(frozen=True)
class Split:
    name: str
    folds: Sequence[Fold]
    notices: Sequence[Problem] = ()

    @property
    def leaves_out(self) -> bool:
        return self.name in LEAVE_OUT

    def fold(self, number: int) -> Fold:
        by_number = {fold.number: fold for fold in self.folds}
        if number not in by_number:
            raise SurgError(
                f"The {self.name} split has no fold {number}. "
                f"Choose from: {', '.join(map(str, by_number))}."
            )
        return by_number[number]


def contents_of(cache: Cache) -> dict[str, str]:
    """Each video's checksum, by which copies are kept together."""
    return {video: identity["content"] for video, identity in cache.identities.items()}


def split_of_ratings(
    study: Study,
    cache: Cache,
    name: str | None,
    usable: Collection[str],
    earlier: Sequence[Fold],
    save: bool,
) -> Split:
    """Drawn over all rated videos, and then limited to the `usable` ones."""
    contents = contents_of(cache)
    name, folds, findings = study_folds(study, "skill", name, contents, save=save, earlier=earlier)
    raise_errors(findings)
    for notice in findings if save else ():
        log.warning(notice.message)
    if not (lost := study.videos_for("skill") - set(usable)):
        return Split(name, folds)
    with suppress(TooSmall):  # others stand in for a validation part that is lost
        kept = {video: content for video, content in contents.items() if video not in lost}
        _, folds, _ = study_folds(study, "skill", name, kept, earlier=earlier)
    return Split(name, [limited(fold, usable) for fold in folds])


def split_of_labels(
    study: Study, cache: Cache, name: str | None, earlier: Sequence[Fold], save: bool
) -> Split:
    name, folds, findings = study_folds(
        study, "workflow", name, contents_of(cache), save=save, earlier=earlier
    )
    raise_errors(findings)
    return Split(name, folds, findings)
