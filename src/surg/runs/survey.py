"""Which saved runs can be used today, and what users are told of the others."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from surg.errors import Damaged, Problem, SurgError, some
from surg.runs import files
from surg.runs.fingerprints import FROM_THE_SHEET
from surg.runs.run import Method, Model, Run
from surg.runs.store import RunStore
from surg.study.splits import FOR_VERDICT

Methods = Callable[[Model], Method | None]  # today's; None where its code is not at hand


@dataclass(frozen=True)
class Survey:
    runs: list[Run]  # made from today's data, whole, and with one method for each model
    problems: list[Problem]


def survey(store: RunStore, methods: Methods, runs: Iterable[Run] | None = None) -> Survey:
    """Look over `runs`, or else all of the store's."""
    runs = store.runs if runs is None else list(runs)
    problems = [Problem(str(files.damaged(path))) for path in store.unreadable]
    current: dict[Model, list[Run]] = defaultdict(list)
    stale, changes = [], set()
    for run in runs:
        try:
            if changed := store.changes(run):
                stale.append(run)
                changes.update(changed)
            else:
                store.predictions(run)
                current[run.model].append(run)
        except Damaged as fault:
            problems.append(Problem(str(fault)))
        except SurgError as error:  # such as a split that can no longer be made
            message = f"Runs on the {run.model.split} split are left out. {error}"
            problems.append(Problem(message, notice=True))
    if stale:
        problems.append(_out_of_date(stale, len(runs), changes))

    usable: list[Run] = []
    differences: set[str] = set()
    for model, of_model in current.items():
        if model.task and _repeats(of_model, current.get(replace(model, task=None), [])):
            continue
        method = methods(model)
        row = _one_row(of_model, method)
        usable += row
        differences.update(differences_from(model, row[0].method, method))
        if len(row) < len(of_model):
            message = (
                f"Runs of {model.title} on the {model.split} split were trained in different "
                f"ways, so {len(of_model) - len(row)} are left out. Train all its folds again."
            )
            problems.append(Problem(message, notice=True))
    if differences:
        remedy = "The results are those of that training, until you train again."
        problems.append(Problem(f"{'; '.join(sorted(differences))}. {remedy}", notice=True))
    return Survey(usable, list(dict.fromkeys([*problems, *_renamed(store)])))


def differences_from(model: Model, then: Method, today: Method | None) -> list[str]:
    """How the method that trained a model differs from today's, in words."""
    if not today:
        return []
    head, said = model.head, []
    if today.recipe and today.recipe.keys().isdisjoint(then.recipe) and not then.overrides:
        said.append(f"{head} was trained in another way than it would be today")
    for key, value in today.recipe.items():
        used = then.recipe.get(key, value)
        if used != value and key not in then.overrides:
            said.append(f"{head} was trained with {key} = {used}, which is now {value}")
    for part, version in then.code.items():
        if today.code.get(part, version) != version:
            name = model.loss if part == "loss" else head
            said.append(f"{head} was trained by an older version of the {part} '{name}'")
    return said


def _repeats(alone: Sequence[Run], together: Sequence[Run]) -> bool:
    """Where tasks have no bearing on each other, the model of all holds that of each."""
    done = {(run.fold, run.seed, run.row_key) for run in together if run.details.tasks_apart}
    return all((run.fold, run.seed, run.row_key) in done for run in alone)


def _one_row(runs: Sequence[Run], today: Method | None) -> list[Run]:
    """A kill, or two commands at once, can leave runs of two methods. They are never averaged."""
    rows = defaultdict(list)
    for run in runs:
        rows[run.row_key].append(run)

    def preference(row: list[Run]) -> tuple[bool, int]:
        return not differences_from(row[0].model, row[0].method, today), len(row)

    return max(rows.values(), key=preference)


def _out_of_date(stale: Sequence[Run], total: int, changes: set[str]) -> Problem:
    steps = ["extract"] if changes - FROM_THE_SHEET - {"split"} else []
    splits = sorted({run.model.split for run in stale} - {*FOR_VERDICT})
    steps += [f"train-heads --split {split}" for split in splits] or ["train-heads"]
    if any(run.details.end_to_end for run in stale):
        steps.append("finetune")
    commands = ", then ".join(f"`surg {step}`" for step in steps)
    titles = sorted({run.model.title for run in stale})
    message = (
        f"{len(stale)} of {total} runs are out of date and left out ({some(titles)}): "
        f"the {' and '.join(sorted(changes))} changed after they were trained. Run {commands}. "
        "If they are no longer wanted, `surg runs --remove outdated` deletes them."
    )
    return Problem(message, notice=True)


def _renamed(store: RunStore) -> Iterator[Problem]:
    """A backup beside its original needs no word."""
    present = {run.model for run in store.runs}
    for path, run in store.copies.items():
        if run.model not in present and path.parent.name != run.model.folder:
            yield Problem(
                f"{path.parent} is left alone and not scored, as it was moved or renamed. To score "
                f"it, name it {run.model.folder} again.",
                notice=True,
            )
