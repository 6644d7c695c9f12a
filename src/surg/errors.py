"""What surg tells users when something is wrong."""

import errno
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any


class SurgError(Exception):
    """A fault that the user can mend. The message names the file, the place and the remedy."""


class Damaged(SurgError):
    """A stored file fails its check."""


@dataclass(frozen=True)
class Problem:
    """One finding about a study. A notice informs; anything else leaves work undone."""

    message: str
    notice: bool = False

    def __str__(self) -> str:
        return self.message


class Result:
    """What a command gives. Printed, it shows its problems too."""

    def text(self) -> str:
        """What it says, without them."""
        raise NotImplementedError

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.text(), *problem_lines(self)]))

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """For a notebook."""
        printer.text(str(self))


def problem_lines(result: object) -> list[str]:
    """The errors come last, where they are seen."""
    problems = sorted(getattr(result, "problems", ()), key=lambda problem: not problem.notice)
    return [f"{'Notice' if problem.notice else 'Error'}: {problem}" for problem in problems]


def unknown(kind: str, name: str, known: Iterable[str]) -> SurgError:
    """The error for a misspelt name, with the nearest known one."""
    names = list(known)
    nearest = get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return SurgError(f"Unknown {kind} '{name}'.{hint} Choose from: {', '.join(names)}.")


def require_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)


def refuse_options(what: str, **options: object) -> None:
    if given := [f"--{option}" for option, value in options.items() if value]:
        raise SurgError(f"Leave out {' and '.join(given)}, which cannot be used with {what}.")


def raise_errors(problems: Iterable[Problem]) -> None:
    """Stop with every error among `problems` at once."""
    if errors := [problem.message for problem in problems if not problem.notice]:
        raise SurgError("\n".join(errors))


def plain_os_error(error: OSError, place: Path | None = None) -> str:
    """What the operating system refused, where, and what to do about it."""
    remedy = {
        errno.ENOSPC: "The disk is full. Free some space",
        errno.EDQUOT: "The disk quota is used up. Free some space",
        errno.EFBIG: "It passes a limit on the size of files, such as FAT32's 4 GB. Use another "
        "disk, or raise the limit",
        errno.EROFS: "The folder is read-only. Copy the study to a folder that you can write to",
        errno.EACCES: "Check the permissions (is it read-only, or open in another program?)",
    }.get(error.errno or 0, "Mend that")
    where = place or error.filename
    cause = f"{where}: {error.strerror or error}" if where else str(error.strerror or error)
    return f"{cause}. {remedy}, then run the command again. Finished work is kept."


def some(items: Sequence[str], limit: int = 10) -> str:
    """A list that stays short in a message: "a, b and 3 more"."""
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
