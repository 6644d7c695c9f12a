"""What the labels show by themselves, and the graph that a head lays over them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surg.evaluate.traits import built_in_head
from surg.runs.run import Run
from surg.runs.store import RunStore
from surg.study.model import Labels


@dataclass(frozen=True)
class LabelGraph:
    backbone: str | None  # that embedded the prompts
    adjacency: np.ndarray  # (labels, labels): how much a label (row) takes from each

    @property
    def links(self) -> np.ndarray:
        """The adjacency, with NaN for a label's link to itself."""
        return np.where(np.eye(len(self.adjacency), dtype=bool), np.nan, self.adjacency)

    def nearest(self, label: int, most: int) -> list[int]:
        """The other labels that it is linked to, the strongest first."""
        links = self.adjacency[label]
        strongest = np.argsort(-links, kind="stable").tolist()
        return [other for other in strongest if other != label and links[other] > 0][:most]


def label_graph(store: RunStore, runs: Sequence[Run]) -> LabelGraph | None:
    """The first that a run holds. It comes from the prompts alone, so any fold and seed will do."""
    for model, run in {run.model: run for run in runs}.items():
        head = built_in_head(model)
        if head and {"prompts", "wording"}.intersection(head.reads) and store.has_weights(run):
            adjacency = store.weights(run).get("adjacency")
            if adjacency is not None:
                return LabelGraph(model.backbone, adjacency)
    return None


def count_positives(labels: Labels) -> tuple[int, int]:
    """All positive labels, and how many are lost by keeping one a frame."""
    by_frame = np.concatenate([frames.positives.sum(axis=1) for frames in labels.videos.values()])
    total = int(by_frame.sum())
    return total, total - int(np.count_nonzero(by_frame))
