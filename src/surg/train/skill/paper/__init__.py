"""The `paper` head: SurgSkill-Bench's projections, co-attention and regressors."""

from collections.abc import Iterable, Sequence

from surg.train.skill.head import Fitted, Head, Job, Lesson


def _fit(lesson: Lesson, jobs: Sequence[Job]) -> Iterable[Fitted]:
    from surg.train.skill.paper.trainer import fit  # torch: not for runs that are up to date

    return fit(lesson, jobs)


HEAD = Head("paper", _fit, recipe=lambda settings: settings.paper.model_dump(), validates=True)
