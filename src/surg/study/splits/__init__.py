"""Splits are drawn without looking at scores, saved once, and then only extended.

Here are the split file, and the splits over people or videos. `surg.study.folds` chooses between
those and the splits over surgeries.
"""

from surg.study.splits.groups import group_videos
from surg.study.splits.next import KNOWN, NEXT
from surg.study.splits.placing import TooSmall
from surg.study.splits.skill import (
    BY_TRAINEE,
    FOR_VERDICT,
    UNSEEN,
    WITH_HISTORY,
    skill_folds,
    skill_split,
)

__all__ = [
    "BY_TRAINEE",
    "FOR_VERDICT",
    "KNOWN",
    "NEXT",
    "UNSEEN",
    "WITH_HISTORY",
    "TooSmall",
    "group_videos",
    "skill_folds",
    "skill_split",
]
