"""`surg reproduce`: a paper's whole grid, as a list of the other commands."""

import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from surg.device import resolve_device
from surg.errors import Problem, Result, SurgError, raise_errors, unknown
from surg.heads.registry import HEADS
from surg.progress import log
from surg.study.model import Study
from surg.video import LABELLED, SAMPLERS
from surg.workspace import load_study

if TYPE_CHECKING:
    from surg.commands.evaluate import Evaluation

SSL = "surgical-ssl"
BACKBONES = ("videomae", "vivit", "xclip", "dinov3", "vjepa2", SSL)
BASELINES = (
    "resnet50-per-task", "clip-per-task", "resnet50-multitask", "dualcoop", "vlpl", "hspnet"
)  # fmt: skip
END_TO_END = ("finetuned", "finetuned-no-gcn", *BASELINES)
FROZEN = ("gcn", "no-gcn", "linear", "zero-shot")
# Other heads train with their own loss and labels alone.
_EVERY = {"losses": ["hill", "splc", "wan"], "labels": ["single", "partial"]}
_SINGLE = {"labels": ["single"]}
SET_UPS = {"finetuned": _EVERY, "gcn": _EVERY, "finetuned-no-gcn": _SINGLE, "no-gcn": _SINGLE}
TABLES = "runs/tables"
FUNCTIONS = {
    "extract": "surg:extract_features",
    "pretrain": "surg:pretrain",
    "train-heads": "surg:train_heads",
    "finetune": "surg:finetune",
    "evaluate": "surg:evaluate_runs",
}
SINGULAR = {"backbones": "backbone", "samplers": "sampler", "heads": "head", "losses": "loss"}


@dataclass(frozen=True)
class Step:
    """One command. Its options are the keywords of its function."""

    command: str
    folder: Path
    options: Mapping[str, Any]

    def __call__(self) -> Any:
        return resolve_name(FUNCTIONS[self.command])(self.folder, **self.options)

    def __str__(self) -> str:
        words = ["surg", self.command]
        for name, value in self.options.items():
            for one in value if isinstance(value, list) else [value]:
                words += [f"--{SINGULAR.get(name, name)}", *([] if one is True else [str(one)])]
        words += ["--study", str(self.folder)] * (self.folder != Path())
        return shlex.join(words)


Chain = list[Step]  # each needs the one before, and no other chain needs any


@dataclass(frozen=True)
class Reproduction(Result):
    steps: Sequence[Step]
    problems: Sequence[Problem] = ()
    evaluation: Evaluation | None = None  # None if the steps were only listed
    unfinished: Sequence[Step] = ()

    def text(self) -> str:
        if not self.evaluation:
            return "\n".join(map(str, self.steps))
        if not self.unfinished:
            return self.evaluation.text()
        heading = "The tables are incomplete. Mend the errors and repeat the command, to finish:"
        left = "\n  ".join([heading, *map(str, self.unfinished)])
        return f"{replace(self.evaluation, next_step='').text()}\n\n{left}"


def reproduce(
    paper: str,
    folder: str | Path = ".",
    *,
    only: Sequence[str] = (),
    weights: Mapping[str, str | Path | None] | None = None,
    split: str | None = None,
    seeds: int | None = None,
    epochs: int | None = None,
    device: str = "auto",
    dry_run: bool = False,
    exact: bool = False,
    pretrain_videos: str | Path | None = None,
    pretrain_size: str | None = None,
    frozen: bool = False,
) -> Reproduction:
    """Run the grid of the "skill" or the "workflow" paper, and write its report and tables.

    `only` names some of the backbones (skill) or heads (workflow), and `weights` gives checkpoints
    by backbone. What is done is skipped. What fails is named in the result's `problems`, and the
    rest goes on. `exact` and `pretrain_*` belong to skill; `frozen` is workflow's grid of heads on
    cached features.
    """
    _chosen("paper", [paper], ("skill", "workflow"))
    study = load_study(folder)[0]
    if paper not in study.kinds:
        raise SurgError(
            f"{study.root} is a {study.kind} study. Run `surg reproduce {study.kind}`, or point a "
            "new study at the paper's data with `surg init --data PATH`."
        )
    raise_errors(study.problems)
    defaults = {"split": split or "video"} if paper == "skill" else {"seeds": seeds or 5}
    training = {"split": split, "seeds": seeds, "epochs": epochs, **defaults}
    planner = _Planner(study, Path(folder), only, weights or {}, training, device)
    if paper == "skill":
        chains = [*planner.skill(exact, pretrain_videos, pretrain_size)]
    else:
        chains = [*(planner.frozen() if frozen else planner.end_to_end())]
    last = Step("evaluate", planner.folder, {"report": True, "tables": planner.folder / TABLES})
    plan = Reproduction([*(step for chain in chains for step in chain), last], planner.notices)
    return plan if dry_run else _carry_out(plan, chains, device)


def _chosen(kind: str, names: Collection[str], known: Sequence[str]) -> list[str]:
    """`names` in the order of `known`, or all of those."""
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)
    return [name for name in known if name in (names or known)]


@dataclass(frozen=True)
class _Planner:
    study: Study
    folder: Path  # as the user named it
    only: Sequence[str]
    weights: Mapping[str, str | Path | None]
    training: Mapping[str, Any]
    device: str
    notices: list[Problem] = field(default_factory=list)

    def skill(self, exact: bool, videos: str | Path | None, size: str | None) -> Iterator[Chain]:
        self._require_weights_among(BACKBONES)
        if not (self.study.ratings and self.study.ratings.comments):
            self._notice("The sheet has no comments, so the comment-assisted setting is left out.")
        for name in _chosen("backbone of the skill paper:", self.only, BACKBONES):
            yield [
                *(self._pretraining(videos, size) if name == SSL else []),
                self._extraction(name, samplers=list(SAMPLERS), exact=exact),
                self._training("train-heads", "paper", backbones=[name]),
            ]

    def end_to_end(self) -> Iterator[Chain]:
        backbones = {name: str(HEADS[name].encoder) for name in END_TO_END}
        self._require_weights_among(sorted(set(backbones.values())))
        for name in _chosen("head of the workflow paper:", self.only, END_TO_END):
            yield [self._training("finetune", name, weights=self.weights.get(backbones[name]))]
        yield [self._step("train-heads", heads=["prevalence"], split=self.training["split"])]

    def frozen(self) -> Iterator[Chain]:
        self._require_weights_among(["clip"])
        heads = _chosen("head on frozen features:", self.only, FROZEN)
        steps = [self._training("train-heads", name, backbones=["clip"]) for name in heads]
        samplers = [LABELLED] if self.study.ratings else []  # the default for labels alone
        yield [self._extraction("clip", samplers=samplers), *steps]

    def _pretraining(self, videos: str | Path | None, size: str | None) -> Chain:
        """An encoder that may have taken days is replaced only on request."""
        if SSL in self.weights:
            return []
        if (encoder := self.study.runs_dir / SSL).is_dir() and not (videos or size):
            remedy = "To pretrain anew, give --pretrain-videos or --pretrain-size."
            self._notice(f"{encoder} is used as it is. {remedy}")
            return []
        return [self._step("pretrain", videos=videos, size=size, epochs=self.training["epochs"])]

    def _extraction(self, name: str, **options: Any) -> Step:
        return self._step("extract", backbones=[name], **options, weights=self.weights.get(name))

    def _training(self, command: str, head: str, **options: Any) -> Step:
        return self._step(
            command, heads=[head], **options, **SET_UPS.get(head, {}), **self.training
        )

    def _step(self, command: str, **options: Any) -> Step:
        options["device"] = None if self.device == "auto" else self.device
        return Step(command, self.folder, {name: value for name, value in options.items() if value})

    def _require_weights_among(self, backbones: Sequence[str]) -> None:
        _chosen("backbone in --weights:", self.weights, backbones)

    def _notice(self, message: str) -> None:
        self.notices.append(Problem(message, notice=True))


def _carry_out(plan: Reproduction, chains: list[Chain], device: str) -> Reproduction:
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise SurgError(
            "`surg reproduce` runs as one process. List its commands with --dry-run, and start "
            "those that pretrain or fine-tune under torchrun."
        )
    if device != "auto":
        resolve_device(device)
    problems, unfinished = list(plan.problems), []
    for chain in chains:
        unfinished += _run_chain(chain, problems)
    try:
        evaluation = plan.steps[-1]()
    except SurgError:
        raise_errors(dict.fromkeys(problems))  # they say why there is nothing to evaluate
        raise
    problems = list(dict.fromkeys([*problems, *evaluation.problems]))
    return Reproduction(plan.steps, problems, evaluation, unfinished)


def _run_chain(chain: Chain, problems: list[Problem]) -> list[Step]:
    """Add to `problems`, and return the steps that are left unfinished."""
    unfinished: list[Step] = []
    for place, step in enumerate(chain):
        log.info("%s", step)
        try:
            found = step().problems
        except SurgError as error:
            if not unfinished:  # or else the earlier error is the cause
                problems.append(Problem(str(error)))
            log.warning("That step could not be done. Going on; the errors are listed at the end.")
            return unfinished + chain[place:]
        problems += found
        if not all(problem.notice for problem in found):
            unfinished.append(step)
    return unfinished
