"""Every skill head. To add one, define a `Head` and list it here."""

from surg.train.skill import auto, baselines, paper

HEADS = {
    head.name: head
    for head in (
        baselines.MEAN,
        baselines.DURATION,
        baselines.TEXT_ONLY,
        paper.HEAD,
        auto.HEAD,
    )
}
