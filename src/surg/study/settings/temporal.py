"""How the temporal heads are trained."""

from pydantic import Field, PositiveInt

from surg.study.settings.base import SettingsTable
from surg.study.settings.workflow_heads import NonNegative, Positive


class TemporalRecipe(SettingsTable):
    stages: int = Field(default=1, ge=1, le=8)
    layers: int | None = Field(default=None, ge=1, le=12)  # None: suit how long labels last
    channels: int = Field(default=48, ge=1, le=512)
    epochs: PositiveInt | None = None  # None: suit the number of videos
    learning_rate: Positive = 5e-3
    weight_decay: NonNegative = 0.05
    dropout: float = Field(default=0.5, ge=0, lt=1)
    smoothing: NonNegative = 0.0
