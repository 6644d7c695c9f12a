"""How the skill heads are trained."""

from pydantic import Field, PositiveInt, model_validator

from surg.study.settings.base import SettingsTable


class PaperRecipe(SettingsTable):
    epochs: PositiveInt = 200
    batch_size: PositiveInt = 8
    learning_rate: float = Field(default=1e-4, gt=0, le=1)
    weight_decay: float = Field(default=1e-4, ge=0, le=1)
    clip_norm: float = Field(default=1.0, gt=0, allow_inf_nan=False)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    width: int = Field(default=256, gt=0, le=2048)
    attention_heads: PositiveInt = 4
    regressor_width: int = Field(default=128, gt=0, le=2048)

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> PaperRecipe:
        if self.width % self.attention_heads:
            raise ValueError("width must be a multiple of attention_heads")
        return self
