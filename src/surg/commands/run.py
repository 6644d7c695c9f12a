"""`surg run`: the three stages in one go."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from surg.commands.evaluate import Evaluation, evaluate_runs
from surg.errors import SurgError
from surg.extract.features import extract_features
from surg.progress import log
from surg.train.heads import train_heads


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
    """Extract, train and evaluate, and write the report. The result has every stage's problems."""
    extraction = extract_features(
        folder, backbones, samplers, weights=weights, exact=exact, device=device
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
    evaluation = evaluate_runs(folder, report=True)
    problems = [*extraction.problems, *training.problems, *evaluation.problems]
    return replace(evaluation, problems=list(dict.fromkeys(problems)))
