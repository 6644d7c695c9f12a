"""Every workflow head, loss, label set-up and checkpoint criterion, by name."""

from dataclasses import dataclass
from typing import Literal

from surg.train.workflow.job import Head

_HERE = "surg.train.workflow."
_BASELINES = _HERE + "baselines."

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
    "temporal-causal": Head(
        _HERE + "temporal:causal", "features", lambda settings: settings.temporal, "cross-entropy",
        own_loss=True, apply=_HERE + "temporal_network:apply",
    ),
    "temporal-offline": Head(
        _HERE + "temporal:offline", "features", lambda settings: settings.temporal, "cross-entropy",
        own_loss=True, apply=_HERE + "temporal_network:apply",
    ),
    "finetuned": Head(
        _HERE + "clip:finetuned", "pixels", lambda settings: settings.finetune, "hill",
        by_default=True, backbone="clip",
    ),
    "finetuned-no-gcn": Head(
        _HERE + "clip:finetuned_no_gcn", "pixels", lambda settings: settings.finetune, "hill",
        backbone="clip",
    ),
    "resnet50-per-task": Head(
        _BASELINES + "per_task:resnet", "pixels",
        lambda settings: settings.baselines.resnet50_per_task, "mean-cross-entropy",
        own_loss=True, backbone="resnet50-v1", apply=None,
    ),
    "clip-per-task": Head(
        _BASELINES + "per_task:clip", "pixels",
        lambda settings: settings.baselines.clip_per_task, "mean-cross-entropy",
        own_loss=True, backbone="clip", apply=None,
    ),
    "resnet50-multitask": Head(
        _BASELINES + "resnet:multitask", "pixels",
        lambda settings: settings.baselines.resnet50_multitask, "mean-cross-entropy",
        own_loss=True, checkpoint="partial-loss", backbone="resnet50-v1",
        apply=_HERE + "readout:linear",
    ),
    "dualcoop": Head(
        _BASELINES + "dualcoop:train", "pixels", lambda settings: settings.baselines.dualcoop,
        "asymmetric", own_loss=True, labels="single", backbone="clip-rn50", apply=None,
    ),
    "vlpl": Head(
        _HERE + "clip:finetuned_no_gcn", "pixels", lambda settings: settings.baselines.vlpl,
        "vlpl", own_loss=True, labels="single", backbone="clip",
    ),
    "hspnet": Head(
        _BASELINES + "hspnet:train", "pixels", lambda settings: settings.baselines.hspnet,
        "splc", labels="single", backbone="clip-rn50",
    ),
}  # fmt: skip


@dataclass(frozen=True)
class NamedLoss:
    function: str  # a `losses.Loss`
    masks: bool = False  # other tasks' labels are left out, in validation too
    mean: bool = False  # a step descends the mean over frames, and validation adds the tasks' means


LOSSES = {
    "hill": NamedLoss(_HERE + "losses:hill"),
    "splc": NamedLoss(_HERE + "losses:splc"),
    "wan": NamedLoss(_HERE + "losses:wan"),
    "masked": NamedLoss(_HERE + "losses:masked", masks=True),
    "cross-entropy": NamedLoss(_HERE + "losses:cross_entropy", masks=True),
    "mean-cross-entropy": NamedLoss(_HERE + "losses:mean_cross_entropy", masks=True, mean=True),
    "asymmetric": NamedLoss(_HERE + "losses:asymmetric"),
    "vlpl": NamedLoss(_HERE + "losses:vlpl"),
}

LABELS = ("partial", "single")
CHECKPOINTS: dict[str, Literal["highest", "lowest"]] = {
    "map": "highest",
    "partial-loss": "lowest",
    "single-loss": "lowest",
}
