"""Every built-in head and loss. To add one, define it and list it here."""

from surg.heads import end_to_end, workflow
from surg.heads.contract import Loss, late
from surg.heads.skill import auto, baselines, paper

HEADS = {
    head.name: head
    for head in (
        baselines.MEAN,
        baselines.DURATION,
        baselines.TEXT_ONLY,
        baselines.HISTORY,
        paper.HEAD,
        auto.HEAD,
        *workflow.HEADS,
        *end_to_end.HEADS,
    )
}

LOSSES = {
    loss.name: loss
    for loss in (
        Loss("hill", late("workflow.losses:hill")),
        Loss("splc", late("workflow.losses:splc")),
        Loss("wan", late("workflow.losses:wan")),
        Loss("masked", late("workflow.losses:masked"), masks=True),
        Loss("cross-entropy", late("workflow.losses:cross_entropy"), masks=True),
        Loss(
            "mean-cross-entropy", late("workflow.losses:mean_cross_entropy"), masks=True, mean=True
        ),
        Loss("asymmetric", late("workflow.losses:asymmetric")),
        Loss("vlpl", late("workflow.losses:vlpl")),
    )
}
