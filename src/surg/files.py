"""Identity by content, and writing that is all or nothing."""

import hashlib
import json
import os
import re
import shutil
import socket
import sys
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import xxhash

PARTIAL = ".partial-"
ABANDONED_AFTER = 7 * 24 * 3600  # seconds; another machine's process cannot be asked if it lives
_DRAFT = re.compile(re.escape(PARTIAL) + r"[0-9a-f]{8}-\d+-[0-9a-f]{8}(\..*)?")
_SIGN = ".sign"
_OUTSIDE_CONTAINERS = 0xEFFFFFFC  # Linux's number for its first namespace of process ids


def digest(value: Any) -> str:
    """A short, stable name for anything that JSON can hold."""
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())


def digest_files(paths: Iterable[Path]) -> str:
    """A checksum of the files' bytes, joined in order."""
    checksum: Any = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: checksum)
    return checksum.hexdigest()


def slug(text: str) -> str:
    """The part of a user's text that is safe in a file name on every system. Not unique."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text)[:48].strip("-") or "x"


def rename(source: Path, target: Path) -> None:
    """On Windows, a virus scanner that is reading a new file blocks this for a moment."""
    for pause in (0.05, 0.2, 1, 3, 6) if sys.platform == "win32" else ():
        try:
            source.replace(target)
            return
        except PermissionError:
            if target.is_dir():  # another process has published it
                raise
            time.sleep(pause)
    source.replace(target)


def remove(path: Path) -> None:
    """Delete a file or folder so that it is never seen half gone."""
    if doomed := take(path):
        _delete(doomed)


def clear(paths: Iterable[Path]) -> None:
    """Remove those that this user may."""
    for path in paths:
        with suppress(OSError):
            remove(path)


def take(path: Path) -> Path | None:
    """Move a file or folder to a name that no other process uses. None if it is already gone."""
    taken = _aside(path)
    try:
        rename(path, taken)
    except FileNotFoundError:
        return None
    return taken


@contextmanager
def new_file(path: Path, *, beside: Path | None = None, sweep: bool = True) -> Iterator[Path]:
    """Yield a path to write; on success it replaces `path` in one rename.

    With `sweep`, what killed commands left in that folder goes first. The cache, whose folders
    are too large to list for each write, sweeps once for each command.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _aside(beside or path).with_suffix(path.suffix)
    with _drafting(draft, path, sweep):
        yield draft
        rename(draft, path)


@contextmanager
def new_folder(path: Path, *, replace: bool = False, sweep: bool = True) -> Iterator[Path]:
    """Yield a folder to fill; on success it becomes `path` in one rename.

    Without `replace`, the first writer wins and a later one's work is dropped.
    """
    draft = _aside(path)
    with _drafting(draft, path, sweep):
        draft.mkdir(parents=True)
        yield draft
        if replace:
            remove(path)
        try:
            rename(draft, path)
        except OSError:
            if not path.exists():
                raise


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private temporary folder. One that a kill leaves behind goes when the next is made."""
    folder = _aside(Path(tempfile.gettempdir(), "scratch"))
    with _drafting(folder, folder.parent, sweep=True):
        folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def _drafting(draft: Path, path: Path, sweep: bool) -> Iterator[None]:
    """Leave no draft behind, and let a failed write name the file that the user knows."""
    if sweep:
        clear(leftovers(draft.parent))
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or draft.name in str(error.filename)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
    finally:
        _delete(draft)


def write_json(path: Path, value: Any, *, beside: Path | None = None, sweep: bool = True) -> None:
    with new_file(path, beside=beside, sweep=sweep) as draft:
        draft.write_text(json.dumps(value, indent=1), encoding="utf-8")


@contextmanager
def writing_in(folder: Path, *, also: Path | None = None) -> Iterator[None]:
    """Keep a draft in `folder`, which tells other processes that work is under way.

    It names the folder `also`, so that drafts there can be found after a kill.
    """
    sign = _aside(folder / "sign").with_suffix(_SIGN)
    try:
        sign.write_bytes(bytes(also.absolute()) if also else b"")
        yield
    finally:
        _delete(sign)


def signposted(folder: Path) -> list[Path]:
    """The other folders that the signs of `writing_in(folder)` name."""
    named = []
    for sign in drafts(folder):
        with suppress(OSError):  # its work has just ended
            if sign.suffix == _SIGN and (place := sign.read_bytes()):
                named.append(Path(os.fsdecode(place)))
    return [place for place in named if place.is_dir()]


def drafts(folder: Path) -> list[Path]:
    """Unfinished writes directly in `folder`."""
    return [path for path in folder.glob(f"{PARTIAL}*") if _DRAFT.fullmatch(path.name)]


def leftovers(folder: Path) -> list[Path]:
    """The drafts whose process is gone."""
    return [path for path in drafts(folder) if _abandoned(path)]


@cache
def _host() -> str:
    """Names the processes that can see each other. Containers may share a host name and not."""
    name = socket.gethostname()
    with suppress(OSError):  # not Linux
        namespace = Path("/proc/self/ns/pid").stat().st_ino
        if namespace != _OUTSIDE_CONTAINERS:
            name += f" {namespace} {Path('/proc/sys/kernel/random/boot_id').read_text()}"
    return digest(name)[:8]


def _aside(path: Path) -> Path:
    # The name says who is writing, so that no lock is needed and none can go stale.
    return path.with_name(f"{PARTIAL}{_host()}-{os.getpid()}-{uuid.uuid4().hex[:8]}")


def _abandoned(path: Path) -> bool:
    host, pid, _ = path.name.removeprefix(PARTIAL).split("-", 2)
    try:
        if host == _host():
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        return time.time() - path.stat().st_mtime > ABANDONED_AFTER
    except psutil.NoSuchProcess:
        return True
    except FileNotFoundError, psutil.AccessDenied:  # published meanwhile, or another user's
        return False


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):  # on a read-only disk, even unlinking nothing is an error
        path.unlink(missing_ok=True)
