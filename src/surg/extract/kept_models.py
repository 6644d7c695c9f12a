"""Networks that were built for OpenVINO, kept in the user's cache folder for a quick start."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs

from surg.cache.store import file_stamp
from surg.extract.cpu_model import ov
from surg.files import digest, digest_files, new_folder, remove

KEPT = 6  # copies, each at most as large as the float32 weights; the longest unused goes first
FILES = ("model.xml", "model.bin")


def kept_model(sources: Sequence[Path], recipe: object, build: Callable[[], ov.Model]) -> ov.Model:
    """What `build` makes of the files `sources` by `recipe`: an intact copy, or a new one."""
    key = digest([recipe, list(map(str, sources)), file_stamp(sources), ov.__version__])
    folder = platformdirs.user_cache_path("surg") / "encoders" / key
    with suppress(OSError):
        if (folder / "checksum").read_bytes() == _checksum(folder):
            with suppress(OSError):
                (folder / "checksum").touch()
            return ov.Core().read_model(folder / FILES[0])
    model = build()
    # A read-only or full home folder only means building again. OpenVINO's is a RuntimeError.
    with suppress(OSError, RuntimeError):
        _keep(model, folder)
    return model


def _keep(model: ov.Model, folder: Path) -> None:
    with new_folder(folder, replace=True) as draft:
        ov.save_model(model, draft / FILES[0], compress_to_fp16=False)
        (draft / "checksum").write_bytes(_checksum(draft))
    by_use = sorted(folder.parent.glob("[!.]*/checksum"), key=lambda path: path.stat().st_mtime)
    for unwanted in by_use[:-KEPT]:
        remove(unwanted.parent)


def _checksum(folder: Path) -> bytes:
    return digest_files(folder / name for name in FILES).encode()
