"""The user's own split: the rating sheet's `split` column."""

from collections.abc import Mapping

from surg.errors import Problem, SurgError, some
from surg.study.splits.groups import Group, group_videos
from surg.study.splits.placing import TooSmall, parts_of
from surg.study.splits.saved import Placement


def check_parts(
    given: Placement,
    contents: Mapping[str, str],
    trainees: Mapping[str, str],
    surgeries: Mapping[str, str],
    *,
    asked_for: bool,
) -> list[Problem]:
    """Refuse a split that leaks. One that was `asked_for` may have a trainee on both sides."""
    if not {"train", "test"}.issubset(given.values()):
        raise TooSmall("The sheet's split column needs both train and test videos. Add them.")
    for copies in group_videos(contents, {}):
        if len(parts_of(copies, given)) > 1:
            raise SurgError(
                f"The sheet's split puts identical copies in different parts: {some(copies)}. "
                "Give them one part, or remove the copies."
            )
    for surgery in group_videos(contents, {}, surgeries):
        if len(parts := parts_of(surgery, given)) > 1 and "test" in parts:
            raise SurgError(
                f"The sheet's split tests on a surgery that it also learns from: {some(surgery)}. "
                "Give its videos one part."
            )
    named = given.keys() & trainees.keys()
    tested = {trainees[video] for video in named if given[video] == "test"}
    learnt_from = {trainees[video] for video in named if given[video] != "test"}
    both = sorted(tested & learnt_from)
    if not both:
        return []
    message = f"The sheet's split tests on trainees that it also learns from: {some(both)}."
    if not asked_for:
        raise SurgError(f"{message} Use --split trainee, or --split own to accept that.")
    return [Problem(message, notice=True)]


def follow_sheet(
    saved: Placement,
    given: Placement,
    contents: Mapping[str, str],
    trainees: Mapping[str, str],
    surgeries: Mapping[str, str],
) -> tuple[Placement, list[Group]]:
    """The sheet's fold, and the groups from which to take validation if the sheet names none."""
    if "val" in given.values():
        return saved | given, []
    fold = dict(saved)
    for video, part in given.items():
        if part == "test":
            fold[video] = "test"
        elif fold.get(video) == "test":  # no longer; it is placed again, as a new video is
            del fold[video]
    training = {video: contents[video] for video, part in given.items() if part == "train"}
    groups = group_videos(training, trainees, surgeries)
    if len(groups) == 1:  # one trainee has to serve for both training and validation
        groups = group_videos(training, {}, surgeries)
    return fold, groups
