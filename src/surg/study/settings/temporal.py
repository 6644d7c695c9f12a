"""How the temporal heads are trained."""

from surg.study.settings.base import Section


class TemporalRecipe(Section):
    pass
