"""The splits that test a known trainee's later attempts. Nothing is drawn, so none is saved."""

from collections.abc import Mapping

from surg.study.model import Fold, Ratings
from surg.study.splits.placing import TooSmall

NEXT = "next"
KNOWN = "known"  # as `next`, in at most KNOWN_FOLDS folds; it feeds the verdict
KNOWN_FOLDS = 10
GIVEN = 2  # of a trainee's rated attempts, the first so many are learned from


def next_folds(ratings: Ratings, name: str, contents: Mapping[str, str]) -> list[Fold]:
    """Over the rated videos in `contents` (id -> checksum). Another trainee serves to validate."""
    rated = {
        trainee: kept
        for trainee, videos in ratings.histories.items()
        if (kept := [video for video in videos if video in ratings.targets and video in contents])
    }
    everyone = list(rated)
    tested = [trainee for trainee in everyone if len(rated[trainee]) > GIVEN]
    count = min(len(tested), KNOWN_FOLDS) if name == KNOWN else len(tested)
    folds: list[Fold] = []
    for group in (tested[first::count] for first in range(count if len(everyone) > 1 else 0)):
        after = everyone.index(group[0])
        other = next(t for t in everyone[after:] + everyone[:after] if t not in group)
        later = {video for trainee in group for video in rated[trainee][GIVEN:]}
        given = {contents[video] for trainee in group for video in rated[trainee][:GIVEN]}
        # No footage is both learned from and tested, under whatever names.
        test = sorted(video for video in later if contents[video] not in given)
        unseen = {contents[video] for video in test}
        rest = {v for own in rated.values() for v in own if contents[v] not in unseen} - later
        val = rest.intersection(rated[other])
        if test and val:
            parts = (tuple(sorted(part)) for part in (rest - val, val, test))
            folds.append(Fold(len(folds) + 1, *parts))
    if not folds:
        raise TooSmall(
            f"The '{name}' split needs at least 2 trainees, and one with {GIVEN + 1} rated "
            "attempts. Rate more, or choose another split."
        )
    return folds
