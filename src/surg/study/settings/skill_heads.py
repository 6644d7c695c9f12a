"""How the skill heads are trained."""

from surg.study.settings.base import Section


class PaperRecipe(Section):
    pass
