"""How `surg pretrain` trains."""

from surg.study.settings.base import Section


class PretrainRecipe(Section):
    pass
