"""A run's folder, written with checksums and checked on every read."""

import json
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from pydantic import TypeAdapter
from safetensors import SafetensorError
from safetensors.numpy import load, save

from surg.errors import Damaged, SurgError
from surg.files import digest, digest_files, new_file
from surg.runs.run import Run, Tensors
from surg.study.model import PARTS

FORMAT = 2
RECORD = "run.json"
PREDICTIONS = "predictions.safetensors"
WEIGHTS = "weights.safetensors"


def damaged(path: Path) -> Damaged:
    return Damaged(
        f"{path} is damaged. Restore it, or train that model again with `surg train-heads` "
        "(or `surg finetune`), or delete its folder."
    )


def pack(tensors: Tensors) -> bytes:
    return save({name: np.asarray(array, order="C") for name, array in tensors.items()})


def checksum(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def read_tensors(path: Path, expected: str | None) -> Tensors:
    """Only files of format 1 come without an `expected` checksum."""
    try:
        content = path.read_bytes()
        if expected in (None, checksum(content)):
            return load(content)
    except FileNotFoundError, SafetensorError:
        pass
    raise damaged(path)


def encoder_checksum(folder: Path) -> str:
    return digest_files(sorted(folder.glob("[!.]*.safetensors")))


def check_encoder(folder: Path, expected: str | None) -> None:
    if expected not in (None, encoder_checksum(folder)):
        raise Damaged(
            f"The encoder in {folder} is damaged. Restore it, or delete its run's folder and "
            "fine-tune again."
        )


def write_run(folder: Path, run: Run, files: dict[str, bytes]) -> Run:
    """Write `files` and the record, which gains their checksums."""
    for name, content in files.items():
        (folder / name).write_bytes(content)
    checksums = {name: checksum(content) for name, content in files.items()}
    run = replace(run, checksums=run.checksums | checksums)
    write_record(folder, run)
    return run


def write_record(folder: Path, run: Run) -> None:
    record = {"format": FORMAT, **asdict(run), "model": run.model.facets}
    record["details"] = _without_blanks(record["details"])
    text = json.dumps(record | {"checksum": digest(record)}, indent=1)
    with new_file(folder / RECORD) as draft:
        draft.write_text(text, encoding="utf-8")


def parse_record(content: bytes, path: Path) -> tuple[Run, int]:
    """The run as it was written, and its format."""
    try:
        record = json.loads(content)
        version = record["format"]
        if version > FORMAT:
            raise SurgError(
                f"{path} has run format {version}, and this surg reads up to {FORMAT}. "
                "Upgrade surg."
            )
        stated = record.pop("checksum", None)
        intact = stated == digest(record) or (version == 1 and stated is None)
        run = _validator().validate_python(record)
        if intact and run.videos.keys() == set(PARTS):
            return run, version
    except ValueError, LookupError, TypeError:
        pass
    raise damaged(path)


@cache
def _validator() -> TypeAdapter[Run]:
    return TypeAdapter(Run)


def _without_blanks(details: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _without_blanks(value) if isinstance(value, dict) else value
        for name, value in details.items()
        if value is not None
    }
