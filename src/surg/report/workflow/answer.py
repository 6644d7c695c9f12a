"""How well each task is recognised, in plain words."""

from collections.abc import Iterator, Sequence

from surg.evaluate.workflow.answer import Outcome, TaskAnswer, answers
from surg.evaluate.workflow.results import WorkflowResults
from surg.evaluate.workflow.scorers import OneOf
from surg.report.formats import number
from surg.report.parts import Block, Callout, Section
from surg.report.workflow.tables import (
    FROZEN,
    has_frozen_rows_of_the_paper,
    listed,
    task_title,
    tested_on,
)

MOST_NAMED = 3  # rivals in one sentence
_AGAINST_THE_GUESS: dict[Outcome, str] = {
    "ahead": "The model's lead is unlikely to be chance.",
    "tied": "That is a tie: the model is not shown to do better. Do not rely on it.",
    "behind": "The model does worse than that. Do not rely on it.",
    "untested": "With so few surgeries or people, the difference could be chance.",
}
_AGAINST_RIVALS: dict[Outcome, str] = {
    "behind": "It is behind {}.",
    "tied": "It ties with {}.",
    "ahead": "It is ahead of {}.",
    "untested": "It cannot be told from {}.",
}


def summary(results: WorkflowResults) -> list[str]:
    """The paragraphs that follow the tables in the terminal."""
    paragraphs = [FROZEN] if has_frozen_rows_of_the_paper(results) else []
    for callout in _callouts(results):
        paragraphs.append(" ".join([callout.headline, *callout.paragraphs]))
    return paragraphs


def answer_section(results: WorkflowResults) -> Section:
    blocks: Sequence[Block] = _callouts(results) or ["No test videos were scored."]
    return Section("How well is each task recognised?", blocks, is_answer=True)


def _callouts(results: WorkflowResults) -> list[Callout]:
    return [
        Callout(_headline(answer), list(filter(None, _evidence(answer, results))))
        for answer in answers(results)
    ]


def _headline(answer: TaskAnswer) -> str:
    title = task_title(answer.result.task)
    if number(answer.figure) is None:
        return f"{title}: no test frame has a positive label, so there is no figure."
    if isinstance(answer.result.scorer, OneOf):
        return f"{title}: right on {answer.figure.value:.0%} of the frames of a test video."
    return f"{title}: an average precision of {answer.figure.value:.0%} on the test videos."


def _evidence(answer: TaskAnswer, results: WorkflowResults) -> Iterator[str]:
    if number(answer.figure) is None:
        return
    result = answer.result
    tested = f"Tested on {tested_on(result, results.labels)}"
    if interval := answer.figure.interval:
        tested += f", which give a 95% interval of {interval[0]:.0%} to {interval[1]:.0%}"
    guess = "Guessing at random"
    if isinstance(result.scorer, OneOf):
        guess = "Always guessing the commonest label"
    chance = _AGAINST_THE_GUESS[answer.guess.outcome]
    yield f"{tested}. {guess} gets {answer.guess_figure:.0%}. {chance}"
    model = "" if results.from_file else _model(answer, results)
    yield " ".join([model, *_rivals(answer)]).strip()


def _model(answer: TaskAnswer, results: WorkflowResults) -> str:
    model = listed(answer.result.model.title, answer.result.details.variant)
    if answer.is_used:
        return f"The model is {model}, which `surg predict` uses."
    chosen = f"The model is {model}, chosen on validation videos."
    return f"{chosen} `surg predict` uses {results.used.title}." if results.used else chosen


def _rivals(answer: TaskAnswer) -> Iterator[str]:
    for outcome, sentence in _AGAINST_RIVALS.items():
        others = [
            f"{match.other.model.title} at {match.other.estimates[answer.metric].value:.0%}"
            for match in answer.rivals
            if match.outcome == outcome
        ]
        if len(others) > MOST_NAMED:
            yield sentence.format(f"{len(others)} other models")
        elif others:
            yield sentence.format(" and ".join(others))
