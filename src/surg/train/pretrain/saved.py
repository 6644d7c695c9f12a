"""The pretrained encoder's folder: a transformers checkpoint, with how it was made."""

from pathlib import Path
from typing import Any

from surg.cache.entry import Json
from surg.extract.encoders import Encoder
from surg.extract.encoders.checkpoint import TRAINING_RECORD, read_json
from surg.files import digest, new_folder, rename, write_json
from surg.loop.state import save_tensors

RECORD = "pretraining.json"
WEIGHTS = "model.safetensors"


def saved_key(folder: Path) -> str | None:
    """The key of the pretraining that wrote `folder`, if it is whole."""
    is_whole = all((folder / name).is_file() for name in (RECORD, TRAINING_RECORD, WEIGHTS))
    return read_json(folder / RECORD).get("key") if is_whole else None


def saved_curves(folder: Path) -> dict[str, list[float]]:
    return read_json(folder / RECORD)["curves"]


def publish_encoder(model: Any, folder: Path, record: Json, start: Encoder | None) -> Path | None:
    """Write the checkpoint. An earlier one is never deleted: the result says where it went."""
    seen = set(record["videos"].values())
    if start:
        earlier = start.settings().get("training", {})
        seen.update(earlier.get("train", {}).get("videos", ()))
    aside = None
    with new_folder(folder) as draft:
        model.config.architectures = [type(model).__name__]
        model.config.save_pretrained(draft)
        save_tensors(draft / WEIGHTS, model.state_dict(), {"format": "pt"})
        write_json(draft / TRAINING_RECORD, {"train": {"videos": sorted(seen)}})
        write_json(draft / RECORD, record)
        if folder.exists():
            name = f"{folder.name}-{digest(folder.stat().st_mtime_ns)}"
            aside = folder.parent / "superseded" / name
            aside.parent.mkdir(exist_ok=True)
            rename(folder, aside)
    return aside
