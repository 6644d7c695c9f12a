"""How the temporal heads are trained."""

from pydantic import Field, PositiveInt

from surg.study.settings.base import SettingsTable
from surg.study.settings.workflow_heads import NonNegative, Positive


class TemporalRecipe(SettingsTable):
    stages: int = Field(default=2, ge=1, le=8)
    layers: int = Field(default=8, ge=1, le=12)  # a stage sees 2^(layers + 1) - 1 steps
    channels: int = Field(default=32, ge=1, le=512)
    epochs: PositiveInt | None = None  # None: suit the number of videos
    learning_rate: Positive = 5e-3
    weight_decay: NonNegative = 0.01
    dropout: float = Field(default=0.3, ge=0, lt=1)
    smoothing: NonNegative = 0.15
