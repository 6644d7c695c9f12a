"""surg.toml: every setting has a default, and unknown keys are refused."""

import tomllib
from pathlib import Path

from pydantic import Field, ValidationError

from surg.errors import SurgError
from surg.study.settings.base import SettingsTable
from surg.study.settings.baselines import BaselineRecipes
from surg.study.settings.encoders import EncoderSettings
from surg.study.settings.own_code import HeadSettings, LossSettings
from surg.study.settings.pretrain import PretrainRecipe
from surg.study.settings.ratings import RatingsSettings, SplitSettings, StandardSettings
from surg.study.settings.skill_heads import PaperRecipe
from surg.study.settings.temporal import TemporalRecipe
from surg.study.settings.video import VideoSettings
from surg.study.settings.workflow import WorkflowSettings
from surg.study.settings.workflow_heads import FinetuneRecipe, GcnRecipe, LinearRecipe

FILE_NAME = "surg.toml"


class Settings(SettingsTable):
    data: list[Path] = Field(default_factory=list)  # relative to the study folder, or absolute
    note: str = ""  # shown at the top of the report
    seed: int = Field(default=0, ge=0)
    video: VideoSettings = Field(default_factory=VideoSettings)
    ratings: RatingsSettings = Field(default_factory=RatingsSettings)
    split: SplitSettings = Field(default_factory=SplitSettings)
    standard: StandardSettings = Field(default_factory=StandardSettings)
    workflow: WorkflowSettings = Field(default_factory=WorkflowSettings)
    encoders: dict[str, EncoderSettings] = Field(default_factory=dict)
    heads: dict[str, HeadSettings] = Field(default_factory=dict)
    losses: dict[str, LossSettings] = Field(default_factory=dict)
    paper: PaperRecipe = Field(default_factory=PaperRecipe)
    gcn: GcnRecipe = Field(default_factory=GcnRecipe)
    linear: LinearRecipe = Field(default_factory=LinearRecipe)
    temporal: TemporalRecipe = Field(default_factory=TemporalRecipe)
    finetune: FinetuneRecipe = Field(default_factory=FinetuneRecipe)
    baselines: BaselineRecipes = Field(default_factory=BaselineRecipes)
    pretrain: PretrainRecipe = Field(default_factory=PretrainRecipe)


def load_settings(folder: Path) -> Settings:
    path = folder / FILE_NAME
    if not path.exists():
        # Linux tells surg.TOML from surg.toml, and Notepad adds a .txt that Windows then hides.
        for pattern in (FILE_NAME, f"{FILE_NAME}.txt", f"{FILE_NAME}.toml"):
            for misnamed in folder.glob(pattern, case_sensitive=False):
                raise SurgError(f"{misnamed} is not read under that name. Rename it {FILE_NAME}.")
        return Settings()
    try:
        return Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise SurgError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SurgError(
            f"{path}: {error}. Mend that line; text needs quotes, single ones for a Windows path."
        ) from None
    except ValidationError as error:
        faults = [
            f"{path}: {'.'.join(map(str, fault['loc']))}: "
            + ("no such setting" if fault["type"] == "extra_forbidden" else fault["msg"])
            for fault in error.errors()
        ]
        raise SurgError("\n".join([*faults, "docs/settings.md lists every setting."])) from None
