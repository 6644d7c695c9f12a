"""`surg run`: the three stages in one go."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from surg.commands.evaluate import Evaluation, evaluate_runs
from surg.commands.trainees import write_class_list
from surg.errors import Problem, SurgError
from surg.extract.features import extract_features
from surg.progress import log
from surg.train.heads import train_heads
from surg.video import TIMELINE
from surg.workspace import load_study


def run_study(
    folder: str | Path = ".",
    backbones: Sequence[str] = (),
    samplers: Sequence[str] = (),
    *,
    weights: str | Path | None = None,
    split: str | None = None,
    exact: bool = False,
    device: str = "auto",
) -> Evaluation:
    """Extract, train and evaluate, and write the report and the class list.

    The result has every stage's problems.
    """
    extraction = extract_features(
        folder,
        backbones,
        samplers or _samplers_so_far(folder),
        weights=weights,
        exact=exact,
        device=device,
    )
    for tally in extraction.tallies:
        log.info("%s", tally)
    try:
        training = train_heads(
            folder, backbones=backbones, samplers=samplers, split=split, device=device
        )
    except SurgError as error:  # what went wrong in extraction is usually the cause
        causes = [problem.message for problem in extraction.problems if not problem.notice]
        raise SurgError("\n".join(dict.fromkeys([*causes, *str(error).splitlines()]))) from None
    evaluation = _with_class_list(evaluate_runs(folder, report=True), folder)
    problems = [*extraction.problems, *training.problems, *evaluation.problems]
    return replace(evaluation, problems=list(dict.fromkeys(problems)))


def _with_class_list(evaluation: Evaluation, folder: str | Path) -> Evaluation:
    try:
        listed = write_class_list(folder)
    except SurgError as error:
        return replace(evaluation, problems=[*evaluation.problems, Problem(str(error))])
    if not listed:
        return evaluation
    return replace(
        evaluation,
        problems=[*evaluation.problems, *listed.problems],
        written=[*evaluation.written, *listed.written],
        next_step="surg trainees, for who is ready and what to rate next",
    )


def _samplers_so_far(folder: str | Path) -> list[str]:
    """A study that was begun with another sampler than the default goes on with it."""
    study, cache = load_study(folder)
    extracted = [name for name in cache.clip_features() if not cache.is_added(*name)]
    used = sorted({str(sampler) for _, sampler in extracted})
    if study.kind != "skill" or used in ([], ["ca"]):
        return []
    log.info(
        "Going on with the sampler %s, as before. --sampler chooses another.", " and ".join(used)
    )
    return [*used, TIMELINE] if study.labels else used
