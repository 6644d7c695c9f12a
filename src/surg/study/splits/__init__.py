"""Splits are drawn without looking at scores, saved once, and then only extended.

Here are the split file, which both kinds of study share, and the splits of a skill study.
"""

from surg.study.splits.groups import group_videos
from surg.study.splits.placing import TooSmall
from surg.study.splits.skill import BY_TRAINEE, UNSEEN, skill_folds, skill_split

__all__ = ["BY_TRAINEE", "UNSEEN", "TooSmall", "group_videos", "skill_folds", "skill_split"]
