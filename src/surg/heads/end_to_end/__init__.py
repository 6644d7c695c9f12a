"""Workflow heads that train an encoder too: the paper's model, and its baselines."""

from dataclasses import replace

from surg.heads.contract import Head, late, one_by_one

FINETUNED = Head(
    "finetuned",
    "workflow",
    reads=("pixels", "wording"),
    fit=one_by_one(late("end_to_end.clip:finetuned")),
    apply=late("workflow.readout:apply_with_encoder"),
    recipe=lambda settings: settings.finetune,
    summary="The published multi-task model, which trains CLIP itself and a graph of the labels.",
    trains_by_default=True,
    predicts_by_default=True,
    loss="hill",
    takes_loss=True,
    encoder="clip",
)
NO_GCN = replace(
    FINETUNED,
    name="finetuned-no-gcn",
    summary="As finetuned, without the graph.",
    fit=one_by_one(late("end_to_end.clip:finetuned_no_gcn")),
    trains_by_default=False,
)
RESNET_PER_TASK = Head(
    "resnet50-per-task",
    "workflow",
    reads=("pixels",),
    fit=one_by_one(late("end_to_end.per_task:resnet")),
    apply=late("end_to_end.per_task:apply"),
    recipe=lambda settings: settings.baselines.resnet50_per_task,
    summary="A ResNet-50 that is trained for each task.",
    loss="mean-cross-entropy",
    encoder="resnet50-v1",
)
CLIP_PER_TASK = replace(
    RESNET_PER_TASK,
    name="clip-per-task",
    summary="A CLIP that is trained for each task.",
    reads=("pixels", "wording"),
    fit=one_by_one(late("end_to_end.per_task:clip")),
    recipe=lambda settings: settings.baselines.clip_per_task,
    encoder="clip",
)
RESNET_MULTITASK = Head(
    "resnet50-multitask",
    "workflow",
    reads=("pixels",),
    fit=one_by_one(late("end_to_end.resnet:multitask")),
    apply=late("workflow.readout:apply_with_encoder"),
    recipe=lambda settings: settings.baselines.resnet50_multitask,
    summary="One ResNet-50 that is trained on all tasks.",
    predicts_by_default=True,
    loss="mean-cross-entropy",
    checkpoint="partial-loss",
    encoder="resnet50-v1",
)
DUALCOOP = Head(
    "dualcoop",
    "workflow",
    reads=("pixels", "wording"),
    fit=one_by_one(late("end_to_end.dualcoop:train")),
    apply=late("end_to_end.dualcoop:apply"),
    recipe=lambda settings: settings.baselines.dualcoop,
    summary="DualCoOp, a published method that learns a prompt for and against each label.",
    loss="asymmetric",
    labels="single",
    encoder="clip-rn50",
)
VLPL = replace(
    NO_GCN,
    name="vlpl",
    summary="VLPL, a published method for frames with a single positive label.",
    recipe=lambda settings: settings.baselines.vlpl,
    loss="vlpl",
    takes_loss=False,
    labels="single",
)
HSPNET = replace(
    NO_GCN,
    name="hspnet",
    summary="HSPNet, a published method for frames with a single positive label.",
    fit=one_by_one(late("end_to_end.hspnet:train")),
    recipe=lambda settings: settings.baselines.hspnet,
    loss="splc",
    labels="single",
    encoder="clip-rn50",
)

HEADS = (
    FINETUNED, NO_GCN, RESNET_PER_TASK, CLIP_PER_TASK, RESNET_MULTITASK, DUALCOOP, VLPL, HSPNET
)  # fmt: skip
