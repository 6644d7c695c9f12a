"""Losses for frames whose labels are incomplete.

Each takes float32 logits (frames, labels) and `Targets`, and is summed over frames and labels.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from surg.study.model import Task

MARGIN = 1.0
HILL_LAMBDA = 1.5
SPLC_THRESHOLD = 0.6
ASYMMETRIC_SHIFT = 0.05
VLPL_THRESHOLD = 0.3


@dataclass(frozen=True)
class Targets:
    positive: Tensor  # (frames, labels) bool
    observed: Tensor  # (frames, labels) bool: is the label's task labelled on this frame?
    tasks: tuple[Task, ...]
    epoch: int = 0  # from 0


def _focal(logits: Tensor) -> Tensor:
    """-(1 - p)^2 ln p. Of negated logits, it is the same loss for a negative."""
    return -torch.sigmoid(-logits).square() * logsigmoid(logits)


def _hill(logits: Tensor, targets: Targets) -> Tensor:
    p = logits.sigmoid()
    # The paper's equation 7 has a minus here, which would reward false positives.
    return torch.where(targets.positive, _focal(logits - MARGIN), (HILL_LAMBDA - p) * p.square())


def hill(logits: Tensor, targets: Targets) -> Tensor:
    """Spares the negatives that score highest, as they may be missing labels."""
    return _hill(logits, targets).sum()


def masked(logits: Tensor, targets: Targets) -> Tensor:
    """Hill, on the tasks that each frame is labelled for."""
    return (_hill(logits, targets) * targets.observed).sum()


def splc(logits: Tensor, targets: Targets) -> Tensor:
    """From the second epoch on, confident negatives count as positives, without the margin."""
    relabelled = (logits.sigmoid() > SPLC_THRESHOLD) & (targets.epoch > 0)
    unlabelled = torch.where(relabelled, logits, -logits)
    return _focal(torch.where(targets.positive, logits - MARGIN, unlabelled)).sum()


def wan(logits: Tensor, targets: Targets) -> Tensor:
    """Weak assume-negative: all of a frame's negatives weigh as much as one positive."""
    negative = logsigmoid(-logits) / max(1, logits.shape[1] - 1)
    return -torch.where(targets.positive, logsigmoid(logits), negative).sum()


def cross_entropy(logits: Tensor, targets: Targets) -> Tensor:
    """The usual loss for complete labels: softmax for one-of tasks, binary for the others."""
    total = logits.new_zeros(())
    for task in targets.tasks:
        columns = slice(task.columns.start, task.columns.stop)
        of_task, positive = logits[:, columns], targets.positive[:, columns]
        if task.kind == "one-of":
            likelihood = of_task.log_softmax(1) * positive
        else:
            likelihood = logsigmoid(torch.where(positive, of_task, -of_task))
        total = total - (likelihood * targets.observed[:, columns]).sum()
    return total


def mean_cross_entropy(logits: Tensor, targets: Targets) -> Tensor:
    """As `cross_entropy`, with a several-of task's terms averaged over its labels."""
    total = logits.new_zeros(())
    for task in targets.tasks:
        terms = 1 if task.kind == "one-of" else len(task.columns)
        total = total + cross_entropy(logits, replace(targets, tasks=(task,))) / terms
    return total


def asymmetric(logits: Tensor, targets: Targets) -> Tensor:
    """DualCoOp's. Negatives under p = 0.05 cost nothing, and no gradient flows through weights."""
    p = logits.sigmoid()
    shifted = (p - ASYMMETRIC_SHIFT).clamp(min=0)
    positive = (1 - p).detach() * logsigmoid(logits)
    negative = shifted.detach().square() * torch.log1p(-shifted)
    return -torch.where(targets.positive, positive, negative).sum()


def vlpl(logits: Tensor, targets: Targets) -> Tensor:
    """Keeps unlabelled entries uncertain.

    From the second epoch on, the likely ones are soft positives, and each frame's lowest tenth is
    left out.
    """
    p, log_p, log_not_p = logits.sigmoid(), logsigmoid(logits), logsigmoid(-logits)
    unlabelled = 0.2 * (p * log_p + (1 - p) * log_not_p)
    if targets.epoch > 0:
        pseudo = -0.7 * (0.9 * log_p + 0.1 * log_not_p)
        lowest = logits.topk(logits.shape[1] // 10, largest=False).indices
        unlabelled = torch.where(p > VLPL_THRESHOLD, pseudo, unlabelled).scatter(1, lowest, 0)
    return torch.where(targets.positive, -log_p, unlabelled).sum()
