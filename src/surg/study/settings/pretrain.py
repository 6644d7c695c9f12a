"""How `surg pretrain` trains."""

from pydantic import Field, PositiveInt

from surg.study.settings.workflow_heads import EndToEnd, NonNegative, Positive, Precision


class PretrainRecipe(EndToEnd):
    """VideoMAE's recipe. None: suit the model's size."""

    epochs: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    learning_rate: Positive | None = None  # the peak
    weight_decay: NonNegative = 0.05
    mask: float = Field(default=0.9, gt=0, lt=1)  # the share of the picture that is hidden
    stride: PositiveInt = 4  # a clip takes every so-manyth frame
    precision: Precision = "auto"
    disk_gb: Positive = 50.0  # the most that the cached clips take
