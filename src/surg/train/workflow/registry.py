"""Every workflow head, loss, label set-up and checkpoint criterion, by name."""

from dataclasses import dataclass
from typing import Literal

from surg.train.workflow.job import Head

_HERE = "surg.train.workflow."

HEADS = {
    "prevalence": Head(_HERE + "untrained:prevalence", "nothing", by_default=True, apply=None),
    "zero-shot": Head(_HERE + "untrained:zero_shot", "prompts", by_default=True),
    "linear": Head(
        _HERE + "frozen:linear", "features", lambda settings: settings.linear, "cross-entropy",
        by_default=True,
    ),
    "gcn": Head(
        _HERE + "frozen:gcn", "prompts", lambda settings: settings.gcn, "hill", by_default=True
    ),
    "no-gcn": Head(_HERE + "frozen:no_gcn", "prompts", lambda settings: settings.gcn, "hill"),
    "finetuned": Head(
        _HERE + "clip:finetuned", "pixels", lambda settings: settings.finetune, "hill",
        by_default=True, backbone="clip",
    ),
    "finetuned-no-gcn": Head(
        _HERE + "clip:finetuned_no_gcn", "pixels", lambda settings: settings.finetune, "hill",
        backbone="clip",
    ),
}  # fmt: skip


@dataclass(frozen=True)
class NamedLoss:
    function: str  # a `losses.Loss`
    masks: bool = False  # other tasks' labels are left out, in validation too


LOSSES = {
    "hill": NamedLoss(_HERE + "losses:hill"),
    "splc": NamedLoss(_HERE + "losses:splc"),
    "wan": NamedLoss(_HERE + "losses:wan"),
    "masked": NamedLoss(_HERE + "losses:masked", masks=True),
    "cross-entropy": NamedLoss(_HERE + "losses:cross_entropy", masks=True),
}

LABELS = ("partial", "single")  # the first is the default, as is the first checkpoint
CHECKPOINTS: dict[str, Literal["highest", "lowest"]] = {
    "map": "highest",
    "partial-loss": "lowest",
    "single-loss": "lowest",
}
