"""How the workflow models are trained."""

from surg.study.settings.base import Section


class GcnRecipe(Section):
    pass


class FinetuneRecipe(Section):
    pass
