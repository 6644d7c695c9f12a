"""The tasks, labels and prompts of a workflow study."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from surg.study.settings.base import SettingsTable

MAX_RATE = 1000
MAX_LABELS = 1000  # of a task
MAX_TEXT = 1000  # characters
Rate = Annotated[float, Field(gt=0, le=MAX_RATE)]
DataField = Annotated[str, StringConstraints(pattern=r"^\$\w+$")]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT)]


class TaskSettings(SettingsTable):
    """A user's own task. Named `phase`, `cvs` or `triplet`, it may leave out kind and labels."""

    kind: Literal["one-of", "several-of"] | None = None
    labels: list[Text] = Field(default_factory=list, max_length=MAX_LABELS)
    prompt: Annotated[Text, StringConstraints(pattern=r"\{label\}")] = "a photo of {label}."
    # What a frame without any label of a several-of task means. Unset: the sheet decides.
    blank: Literal["none", "unlabelled"] | None = None


class WorkflowSettings(SettingsTable):
    phases_from_cholect50: bool = False
    prompts: dict[str, dict[str, Text]] = Field(default_factory=dict)  # by task, then label
    tasks: dict[Text, TaskSettings] = Field(default_factory=dict)
    sheet: Path | None = None
    worksheet: str | None = None
    ignore: list[str] = Field(default_factory=list)  # headings of the sheet
    # The `frameRate` of a Label Studio project, or "$name" for a field of each task's data.
    label_studio_fps: Rate | DataField | None = None
    every: int = Field(default=1, ge=1)  # take the frames whose number is a multiple of this
    # Steps a second, of a timeline and of labels by time. Unset: what suits the data.
    rate: Rate | None = None
    motion: bool | None = None  # measure it with a timeline? Unset: above a step a second
