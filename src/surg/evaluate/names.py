"""People's and videos' names as results show them: as they are, or as codes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from surg.files import digest
from surg.report.tables import Table
from surg.study.model import Study

Kind = Literal["video", "trainee", "rater"]


@dataclass(frozen=True)
class Names:
    codes: dict[tuple[Kind, str], str] | None = None

    @property
    def anonymous(self) -> bool:
        return self.codes is not None

    @property
    def edition(self) -> str:
        """Tells sets of codes apart, so that a report that was handed out keeps its key."""
        return digest(self.key().rows)[:6]

    def __call__(self, kind: Kind, name: str) -> str:
        return name if self.codes is None else self.codes[kind, name]

    def key(self) -> Table:
        rows = [(code, kind, name) for (kind, name), code in (self.codes or {}).items()]
        return Table("Codes", ["code", "kind", "name"], rows)


def coded_names(study: Study, videos: Iterable[str]) -> Names:
    """Codes such as anon-T07, which stay the same while the study's `videos` and labels do.

    A bare T07 would be taken for the trainee whom the sheet calls so.
    """
    known: dict[Kind, set[str]] = {
        "video": {*videos, *(study.labels.videos if study.labels else ())}
    }
    if ratings := study.ratings:
        known["trainee"] = set(ratings.trainees.values())
        known["rater"] = {row.rater for row in ratings.rows if row.rater}
    labels = study.labels or study.ratings
    secret = labels and labels.fingerprint  # alphabetical order would give the names away
    codes = {}
    for kind, names in known.items():
        for number, name in enumerate(sorted(names, key=lambda name: digest([secret, name])), 1):
            codes[kind, name] = f"anon-{kind[0].upper()}{number:0{len(str(len(names)))}}"
    return Names(codes)
