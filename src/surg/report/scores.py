"""New videos' scores, for the terminal, for programs and for Excel."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surg.errors import Problem, SurgError
from surg.prediction.scores import ScoredVideo
from surg.prediction.trust import COVERAGE
from surg.report.formats import for_terminal, wrapped
from surg.report.tables import Table
from surg.runs.run import Model
from surg.study.tables import write_csv

if TYPE_CHECKING:
    from surg.report.timelines import Timelines

FIRST_HEADING = "scored video"
WIDTH = 80


@dataclass(frozen=True)
class Prediction:
    model: Model
    videos: list[ScoredVideo]
    problems: list[Problem]
    table: Path | None = None  # where they were written
    timelines: "Timelines | None" = None  # of the same videos, in a study with labels too

    @property
    def backbone(self) -> str | None:
        return self.model.backbone

    @property
    def sampler(self) -> str | None:
        return self.model.sampler

    def to_json(self) -> list[dict[str, Any]]:
        model = {"head": self.model.head, "backbone": self.backbone, "sampler": self.sampler}
        if self.model.loss:
            model["loss"] = self.model.loss
        entries = {t["video"]: t for t in self.timelines.to_json()} if self.timelines else {}
        for video in self.videos:
            timeline = entries.pop(video.video, {})
            warnings = list(dict.fromkeys([*video.warnings, *timeline.get("warnings", ())]))
            entry = video.to_json() | model
            entries[video.video] = entry | timeline | {"warnings": warnings}
        return list(entries.values())

    def save_table(self, path: Path) -> None:
        """A row for each video."""
        ends = ("", " low", " high")
        header = [f"{dimension}{end}" for dimension in self.videos[0].scores for end in ends]
        rows = [
            [
                video.video,
                *(round(value, 2) for score in video.scores.values() for value in score),
                *(
                    "yes" if video.setting == "comments" else "no",
                    " ".join(video.warnings),
                    video.file,
                ),
            ]
            for video in self.videos
        ]
        write_csv(path, [FIRST_HEADING, *header, "used comments", "warnings", "file"], rows)

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [self._scores_text(), str(self.timelines or "")]))

    def _scores_text(self) -> str:
        if not self.videos:
            return "No video was scored."
        # What holds for every video is said once, at the end.
        shared = [w for w in self.videos[0].warnings if all(w in v.warnings for v in self.videos)]
        paragraphs = []
        for video in self.videos:
            rows = [(dimension, *score) for dimension, score in video.scores.items()]
            table = Table(video.video, ("Dimension", "Score", "Low", "High"), rows, digits=1)
            warnings = [wrapped(f"Warning: {w}", WIDTH) for w in video.warnings if w not in shared]
            paragraphs.append([for_terminal(table, WIDTH), *warnings])
        lead = "Warning" if len(self.videos) == 1 else "Warning for every video"
        paragraphs.append([wrapped(f"{lead}: {warning}", WIDTH) for warning in shared])
        note = (
            f"Low to high is an {COVERAGE:.0%} interval, from errors on held-out training videos. "
            f"Model: {self.model.title}."
        )
        ending = f"Wrote {self.table}" if self.table else "For Excel, add --table scores.csv"
        paragraphs.append([wrapped(note, WIDTH), ending])
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def check_table_path(path: Path) -> None:
    """Refuse before any work is done. Only an earlier table of scores is ever replaced."""
    if path.suffix.lower() != ".csv":
        raise SurgError(f"The table is CSV, which Excel opens. Name it {path.stem}.csv.")
    if path.exists() and FIRST_HEADING.encode() not in path.read_bytes()[:20]:
        raise SurgError(f"{path} exists and is not a table of predictions. Choose another name.")
