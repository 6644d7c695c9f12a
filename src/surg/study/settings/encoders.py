"""A user's own encoders, and other weights for the built-in ones."""

from typing import Literal

from pydantic import Field, FiniteFloat, JsonValue, PositiveInt, field_validator, model_validator

from surg.study.settings.base import SettingsTable

Channels = tuple[FiniteFloat, FiniteFloat, FiniteFloat]


class Normalisation(SettingsTable):
    """Applied to red, green and blue in [0, 1]."""

    mean: Channels
    std: Channels

    @model_validator(mode="after")
    def _are_fractions(self) -> Normalisation:
        means_fit = all(0 <= mean <= 1 for mean in self.mean)
        if not means_fit or not all(0 < std <= 1 for std in self.std):
            raise ValueError("give mean and std for pixels in [0, 1], as 0.485 and not 123.7")
        return self


NORMALISATIONS = {
    "imagenet": {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    "clip": {
        "mean": (0.48145466, 0.4578275, 0.40821073),
        "std": (0.26862954, 0.26130258, 0.27577711),
    },
    "half": {"mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)},
}


class Tap(SettingsTable):
    """Where in a network the features are taken."""

    layer: int | None = None  # from 1, or back from -1. None: the last
    pooling: Literal["class", "mean", "class+mean", "tokens"] | None = None
    grid: PositiveInt | None = None  # the cells a side into which tokens are averaged

    @model_validator(mode="after")
    def _is_sound(self) -> Tap:
        if self.layer == 0:
            raise ValueError("`layer` counts from 1, or back from -1")
        if self.grid and self.pooling != "tokens":
            raise ValueError('`grid` needs pooling = "tokens"')
        return self


class EncoderSettings(Tap):
    # A path from the study's folder, or a hub id.
    weights: str | None = Field(default=None, min_length=1)
    file: str | None = None  # the weights within that folder or hub model
    library: Literal["timm", "transformers", "open_clip"] | None = None
    architecture: str | None = None  # without `library`, a built-in backbone
    options: dict[str, JsonValue] = Field(default_factory=dict)  # for the architecture
    prefix: str = ""
    ignore: list[str] = Field(default_factory=list)
    normalisation: Normalisation | None = None
    precision: Literal["float32", "float16", "bfloat16"] | None = None

    @property
    def tap(self) -> Tap | None:
        chosen = self.model_dump(include={*Tap.model_fields}, exclude_none=True)
        return Tap(**chosen) if chosen else None

    @field_validator("normalisation", mode="before")
    @classmethod
    def _by_name(cls, value: object) -> object:
        if isinstance(value, str) and value.lower() not in NORMALISATIONS:
            names = ", ".join(f'"{name}"' for name in NORMALISATIONS)
            raise ValueError(f"give {names} or {{mean = [r, g, b], std = [r, g, b]}}")
        return NORMALISATIONS[value.lower()] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _is_complete(self) -> EncoderSettings:
        # A guessed normalisation would give plausible, wrong features.
        if self.library and not (self.weights and self.normalisation):
            raise ValueError("an encoder with a `library` needs `weights` and `normalisation`")
        return self
