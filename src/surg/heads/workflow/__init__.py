"""Heads that recognise workflow from cached features. docs/workflow-heads.md."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from surg.heads.contract import Fitted, Head, late, one_by_one
from surg.heads.workflow.frames import WorkflowJob, has_sequences
from surg.runs.run import Model
from surg.study.settings.base import SettingsTable
from surg.study.settings.workflow_heads import SolvedRecipe


def _solved_if_usual(model: Model, recipe: SettingsTable) -> SettingsTable:
    usual = (LINEAR.loss, LINEAR.labels, LINEAR.checkpoint)
    is_usual = (model.loss, model.labels, model.checkpoint) == usual
    return SolvedRecipe() if is_usual and not recipe.model_fields_set else recipe


def _fit_linear(jobs: Sequence[WorkflowJob]) -> Iterable[Fitted]:
    if isinstance(jobs[0].recipe, SolvedRecipe):
        return late("workflow.probe:fit")(jobs)
    return one_by_one(late("workflow.frozen:linear"))(jobs)


PREVALENCE = Head(
    "prevalence",
    "workflow",
    reads=(),
    fit=one_by_one(late("workflow.untrained:prevalence")),
    summary="A baseline that knows only how common each label is in training.",
    baseline=True,
    untrained=True,
)
ZERO_SHOT = Head(
    "zero-shot",
    "workflow",
    reads=("features", "prompts"),
    fit=one_by_one(late("workflow.untrained:zero_shot")),
    apply=late("workflow.readout:apply"),
    summary="Matches each frame with a sentence about each label, without any training.",
    trains_by_default=True,
    predicts_by_default=True,
    untrained=True,
)
LINEAR = Head(
    "linear",
    "workflow",
    reads=("features",),
    fit=_fit_linear,
    apply=late("workflow.readout:apply"),
    recipe=lambda settings: settings.linear,
    recipe_for=_solved_if_usual,
    summary="A linear classifier of single frames.",
    trains_by_default=True,
    predicts_by_default=True,
    loss="cross-entropy",
    takes_loss=True,
)
GCN = Head(
    "gcn",
    "workflow",
    reads=("features", "prompts"),
    fit=one_by_one(late("workflow.frozen:gcn")),
    apply=late("workflow.readout:apply"),
    recipe=lambda settings: settings.gcn,
    summary="Matches each frame with the labels' sentences, refined over a graph of the labels.",
    trains_by_default=True,
    predicts_by_default=True,
    loss="hill",
    takes_loss=True,
)
NO_GCN = replace(
    GCN,
    name="no-gcn",
    summary="As gcn, without the graph.",
    fit=one_by_one(late("workflow.frozen:no_gcn")),
    trains_by_default=False,
)
CAUSAL = Head(
    "temporal-causal",
    "workflow",
    reads=("features", "motion"),
    fit=late("workflow.temporal:causal"),
    apply=late("workflow.temporal_model:apply"),
    version="3",
    recipe=lambda settings: settings.temporal,
    summary="Reads each frame together with those before it, as it would have to live.",
    trains_by_default=True,
    suits=has_sequences,
    predicts_by_default=True,
    loss="cross-entropy",
)
OFFLINE = replace(
    CAUSAL,
    name="temporal-offline",
    summary="Reads each frame together with those before and after it.",
    fit=late("workflow.temporal:offline"),
)

HEADS = (PREVALENCE, ZERO_SHOT, LINEAR, GCN, NO_GCN, CAUSAL, OFFLINE)
