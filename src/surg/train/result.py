"""A training command's account of what it did."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from surg.errors import Problem, Result, SurgError
from surg.heads.custom.faults import CodeFault
from surg.runs.run import Method, Model, Run
from surg.runs.survey import differences_from
from surg.study.splits import KNOWN, UNSEEN

PURPOSES = {
    UNSEEN: ", which holds out every trainee for the verdict",
    KNOWN: ", which holds out their later attempts for the verdict",
}


@dataclass
class Tally:
    """Of one model's runs."""

    trained: int = 0
    kept: int = 0
    replaced: int = 0  # of those trained, the ones that took the place of another recipe's
    removed: int = 0  # of other folds and seeds, as they could not share a row with these

    def __str__(self) -> str:
        counts = {"trained": self.trained, "in place of another recipe's": self.replaced}
        counts["up to date"] = self.kept
        counts["removed, as their data or recipe was another"] = self.removed
        return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


@dataclass
class TrainingResult(Result):
    folder: Path  # of the runs
    tallies: dict[Model, Tally] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    encoder: Path | None = None  # the backbone that fine-tuning left

    def text(self) -> str:
        tallies = {model: tally for model, tally in self.tallies.items() if str(tally)}
        lines = []
        for split in dict.fromkeys(model.split for model in tallies):
            lines.append(f"Runs on the {split} split{PURPOSES.get(split, '')}:")
            lines += [f"  {m.title}: {tally}" for m, tally in tallies.items() if m.split == split]
        where, then = f"The runs are in {self.folder}", "Next: surg evaluate --report"
        if self.encoder:
            where += f", and the encoder is in {self.encoder}"
            then += f", or surg extract --backbone {self.encoder.name}"
        return "\n".join([*lines, where, then] if lines else [])

    def add(self, *problems: Problem) -> None:
        self.problems += [p for p in dict.fromkeys(problems) if p not in self.problems]

    def note_superseded(self, runs: Sequence[Run], today: Method) -> None:
        """Say why earlier results of a model have left the tables, and where they are."""
        if not runs:
            return
        model, then = runs[0].model, replace(runs[0].method, overrides=())
        why = differences_from(model, then, today) or [f"{model.head} now has another recipe"]
        message = (
            f"{'; '.join(why)}. Its earlier runs are no longer scored, and are now in "
            f"{self.folder / 'superseded'}. `train-heads --set` keeps recipes side by side."
        )
        self.add(Problem(message, notice=True))

    @contextmanager
    def going_on(self) -> Iterator[None]:
        """What stops one model is reported, and the others are still trained."""
        try:
            yield
        except CodeFault:
            raise
        except SurgError as error:
            self.add(Problem(str(error)))
