"""How to read the rating sheet and split its videos."""

from surg.study.settings.base import Section


class RatingsSettings(Section):
    pass


class SplitSettings(Section):
    pass
