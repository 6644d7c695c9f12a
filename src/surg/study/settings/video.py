"""Which part of each video the models see."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, field_validator

from surg.study.settings.base import SettingsTable


class View(SettingsTable):
    crop: tuple[float, float, float, float] | None = None
    trim: tuple[float, float] | None = None

    @field_validator("crop")
    @classmethod
    def _edges_in_order(cls, crop: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if crop and not (0 <= crop[0] < crop[2] <= 1 and 0 <= crop[1] < crop[3] <= 1):
            raise ValueError("give [left, top, right, bottom] as fractions, as [0.1, 0, 0.9, 1]")
        return crop

    @field_validator("trim")
    @classmethod
    def _times_in_order(cls, trim: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if trim and not 0 <= trim[0] < trim[1]:
            raise ValueError("give [start, end] in seconds, as [5, 60] or [5, inf]")
        return trim


class VideoSettings(View):
    decoder: Literal["pyav", "decord"] = "pyav"
    fps: PositiveFloat = 1.0  # of folders of numbered frames, and of bare streams that have none
    parts: list[Annotated[list[str], Field(min_length=1)]] = Field(default_factory=list)
    clips: dict[str, View] = Field(default_factory=dict)  # by video id; overrides crop and trim

    @field_validator("parts", mode="before")
    @classmethod
    def _one_list_each(cls, parts: object) -> object:
        if not isinstance(parts, list) or not all(isinstance(files, list) for files in parts):
            raise ValueError('give a list of files for each recording, as [["a1.mp4", "a2.mp4"]]')
        return parts

    @property
    def stream_fps(self) -> float | None:
        """The default suits pictures alone."""
        return self.fps if "fps" in self.model_fields_set else None
