"""People's and videos' names as results show them: as they are, or as codes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from surg.files import digest
from surg.report.tables import Table
from surg.study.model import Ratings, Study

Role = Literal["video", "trainee", "rater"]


@dataclass(frozen=True)
class Names:
    codes: dict[tuple[Role, str], str] | None = None

    @property
    def anonymous(self) -> bool:
        return self.codes is not None

    @property
    def edition(self) -> str:
        """Tells sets of codes apart, so that a report that was handed out keeps its key."""
        return digest(self.key().rows)[:6]

    def video(self, name: str) -> str:
        return self._shown("video", name)

    def trainee(self, name: str) -> str:
        return self._shown("trainee", name)

    def rater(self, name: str) -> str:
        return self._shown("rater", name)

    def trainee_of(self, video: str, ratings: Ratings) -> str:
        """Empty if the sheet names none."""
        name = ratings.trainees.get(video)
        return self.trainee(name) if name else ""

    def key(self) -> Table:
        rows = [(code, role, name) for (role, name), code in (self.codes or {}).items()]
        return Table("Codes", ["code", "kind", "name"], rows)

    def _shown(self, role: Role, name: str) -> str:
        return name if self.codes is None else self.codes[role, name]


def coded_names(study: Study, videos: Iterable[str]) -> Names:
    """Codes such as anon-T07, which stay the same while the study's `videos` and labels do.

    A bare T07 would be taken for the trainee whom the sheet calls so.
    """
    known: dict[Role, set[str]] = {"video": set(videos)}
    if study.labels:
        known["video"].update(study.labels.videos)
    if study.ratings:
        known["trainee"] = set(study.ratings.trainees.values())
        known["rater"] = {row.rater for row in study.ratings.rows if row.rater}
    truth = study.ratings or study.labels
    secret = truth.fingerprint if truth else None  # alphabetical order would give the names away
    codes = {}
    for role, names in known.items():
        letter, digits = role[0].upper(), len(str(len(names)))
        shuffled = sorted(names, key=lambda name: digest([secret, name]))
        for number, name in enumerate(shuffled, 1):
            codes[role, name] = f"anon-{letter}{number:0{digits}}"
    return Names(codes)
