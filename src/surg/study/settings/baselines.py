"""How the second paper's baselines are trained."""

from surg.study.settings.base import Section


class BaselineRecipes(Section):
    pass
