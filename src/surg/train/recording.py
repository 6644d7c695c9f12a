"""Turns what a head gives into a saved run, with no more on disk than it needs."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from surg.errors import SurgError
from surg.heads.contract import Fitted, Head, Learned, Rows
from surg.heads.inputs import Inputs
from surg.heads.workflow.frames import FrameTable
from surg.metrics.precision import task_map
from surg.runs.run import Details, Run, Tensors
from surg.runs.splits import Split
from surg.runs.store import RunStore
from surg.runs.view import framing_of
from surg.study.model import HELD_OUT
from surg.study.splits import FOR_VERDICT


@dataclass
class Recorder:
    """For one head's runs on one split. Of the processes that train together, one `writes`."""

    store: RunStore
    head: Head
    split: Split
    truth: Rows
    writes: bool
    _shared: dict[str, str] = field(default_factory=dict)

    def existing(self, plan: Run) -> Run | None:
        """The run that has done this work. The verdict's split borrows equal folds of others."""
        if run := self.store.done(plan):
            if self.writes:
                self.store.renew(run, plan)
            return run
        if plan.model.split in FOR_VERDICT and (twin := self.store.twin(plan)):
            predictions = self._stored(self.store.predictions(twin))
            return self.store.publish(
                replace(twin, model=plan.model, checksums={}), predictions, {}
            )
        return None

    def save(self, plan: Run, fitted: Fitted, inputs: Inputs) -> Run:
        details = self._details(plan, fitted, inputs)
        run = replace(plan, epochs=fitted.epochs, curves=fitted.curves, details=details)
        if not self.writes:
            return run
        predictions = self._stored(fitted.scores)
        if self.head.untrained and self.split.leaves_out:
            run, predictions = self._without_repeats(run, fitted, inputs)
        # The verdict needs no weights, and has many folds.
        return self.store.publish(
            run, predictions, {} if plan.model.split in FOR_VERDICT else fitted.weights
        )

    def _stored(self, scores: Tensors) -> dict[str, np.ndarray]:
        return {f"{part}/scores": scores[part] for part in HELD_OUT}

    def _details(self, plan: Run, fitted: Fitted, inputs: Inputs) -> Details:
        if not isinstance(table := self.truth, FrameTable):
            left_out = sorted(self.store.study.videos_for("skill") - set(inputs.videos))
            return replace(fitted.details, left_out=tuple(left_out) or None)
        if any(np.isnan(scores).any() for scores in fitted.scores.values()):
            raise SurgError(
                f"{plan.model.title} predicted something that is not a number. "
                "Lower its learning rate, and train again."
            )
        rows, tasks = table.rows(plan.videos["val"]), table.labels.tasks
        by_task = task_map(table.positive[rows], fitted.scores["val"], table.observed[rows], tasks)
        details = replace(fitted.details, frozen=not self.head.end_to_end, validation_map=by_task)
        if self.head.end_to_end:
            framing = framing_of(self.store.study, inputs.pixel_entries)
            details = replace(details, view={"crop": framing.crop})
        return details

    def _without_repeats(
        self, run: Run, fitted: Fitted, inputs: Inputs
    ) -> tuple[Run, dict[str, np.ndarray]]:
        """An untrained head scores a video alike in every fold, or all frames alike in one."""
        predictions = {}
        for part in HELD_OUT:
            uses = Counter(video for fold in self.split.folds for video in fold.parts()[part])
            if all(uses[video] == 1 for video in run.videos[part]):
                predictions[f"{part}/scores"] = fitted.scores[part]
            elif not self.head.reads:
                predictions[f"{part}/constant"] = fitted.scores[part][0]
            else:
                self._shared = self._shared or self._share(run, fitted, inputs)
                run = replace(run, checksums=self._shared)
        return run, predictions

    def _share(self, run: Run, fitted: Fitted, inputs: Inputs) -> dict[str, str]:
        assert self.head.apply
        scores = self.head.apply(Learned(fitted.weights), inputs)
        by_video = np.split(scores, np.cumsum(inputs.frame_counts)[:-1])
        return self.store.share(run, dict(zip(inputs.videos, by_video, strict=True)))
