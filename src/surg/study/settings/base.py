"""The base of every table in surg.toml."""

from pydantic import BaseModel, ConfigDict


class SettingsTable(BaseModel):
    # A misspelt key must not pass for a default.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
