"""What surg tells users when something is wrong."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


class SurgError(Exception):
    """A fault that the user can mend. The message names the file, the place and the remedy."""


@dataclass(frozen=True)
class Problem:
    """One finding about a study. A notice informs; anything else leaves work undone."""

    message: str
    notice: bool = False

    def __str__(self) -> str:
        return self.message


def unknown(kind: str, name: str, known: Iterable[str]) -> SurgError:
    """The error for a misspelt name, with the nearest known one."""
    names = list(known)
    nearest = get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return SurgError(f"Unknown {kind} '{name}'.{hint} Choose from: {', '.join(names)}.")


def raise_errors(problems: Iterable[Problem]) -> None:
    """Stop with every error among `problems` at once."""
    if errors := [problem.message for problem in problems if not problem.notice]:
        raise SurgError("\n".join(errors))
