"""New videos' scores, for the terminal and for programs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surg.errors import Problem, Result
from surg.prediction.scores import ScoredVideo
from surg.prediction.trust import COVERAGE
from surg.report.formats import counted, for_terminal, wrapped
from surg.report.score_table import add_scores
from surg.report.tables import Table
from surg.runs.run import Model
from surg.study.times import clock_time

if TYPE_CHECKING:
    from surg.report.timelines import Timelines

WIDTH = 80


@dataclass(frozen=True)
class Prediction(Result):
    model: Model
    videos: list[ScoredVideo]
    problems: list[Problem]
    table: Path | None = None  # where they were written
    timelines: Timelines | None = None  # of the same videos, in a study with labels too
    dimensions: Sequence[str] = ()
    trainee: str | None = None  # as asked for
    trim: tuple[float, float] | None = None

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
            entries[video.video] = video.to_json() | model | timeline | {"warnings": warnings}
        return list(entries.values())

    def save_table(self, path: Path) -> None:
        """Add a row for each video to the table, which need not exist yet."""
        add_scores(path, self.videos, self.dimensions, self.trainee, self.trim)

    def text(self) -> str:
        timelines = self.timelines.text() if self.timelines else ""
        return "\n\n".join(filter(None, [self._scores_text(), timelines]))

    def _scores_text(self) -> str:
        if not self.videos:
            return "No video was scored."
        # What holds for every score is said once, at the end.
        warned = [video.warnings for video in self.videos if video.scores] or [[]]
        shared = [warning for warning in warned[0] if all(warning in own for own in warned)]
        paragraphs = []
        for video in self.videos:
            warnings = [wrapped(f"Warning: {w}", WIDTH) for w in video.warnings if w not in shared]
            paragraphs.append([self._result(video), *warnings])
        lead = "Warning" if len(self.videos) == 1 else "Warning for every score"
        paragraphs.append([wrapped(f"{lead}: {warning}", WIDTH) for warning in shared])
        note = f"Model: {self.model.title}."
        if any(video.scores for video in self.videos):
            interval = f"an {COVERAGE:.0%} interval, from errors on held-out training videos"
            note = f"Low to high is {interval}. {note}"
        ending = f"Wrote {self.table}" if self.table else "For Excel, add --table scores.csv"
        paragraphs.append([wrapped(note, WIDTH), ending])
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    def _result(self, video: ScoredVideo) -> str:
        if not video.scores:
            return wrapped(f"{video.video}: not scored ({video.status}). {video.reason}", WIDTH)
        rows = [(dimension, *score) for dimension, score in video.scores.items()]
        if video.total and len(rows) > 1:
            rows.append(("Total", *video.total))
        facts = []
        if activity := video.activity:
            span = f"from {clock_time(activity.start)} to {clock_time(activity.end)}"
            facts.append(
                f"The exercise runs {span}, with {counted(len(activity.pauses), 'pause')}."
            )
        if video.history:
            facts.append(f"This uses {counted(video.history, 'rated attempt')} by {self.trainee}.")
        columns = "Dimension", "Score", "Low", "High"
        return for_terminal(Table(video.video, columns, rows, " ".join(facts), digits=1), WIDTH)
