"""The `paper` head: SurgSkill-Bench's projections, co-attention and regressors."""

from surg.heads.contract import Head, late

HEAD = Head(
    "paper",
    "skill",
    reads=("features", "comments"),
    fit=late("skill.paper.trainer:fit"),
    apply=late("skill.paper.trainer:apply"),
    recipe=lambda settings: settings.paper,
    summary="The published model, which watches the video.",
    trains_by_default=True,
    takes_loss=True,
)
