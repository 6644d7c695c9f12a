"""What the report's words mean."""

from collections.abc import Iterable

from surg.evaluate.skill.results import SkillResults
from surg.evaluate.traits import built_in_head
from surg.evaluate.workflow.results import WorkflowResults
from surg.runs.run import Model

_SKILL_METRICS = {
    "MAE": "How many points a prediction is off on average. Lower is better.",
    "MSE": "The mean squared error, in which large misses weigh more. Lower is better.",
    "Kappa": "Agreement with the raters on whole grades (halves round up, quadratic weights): "
    "0 is chance and 1 is perfect.",
    "AUROC": "How often a video rated above the training videos' median is ranked above one "
    "that is not: 0.5 is chance and 1 is perfect.",
    "Spearman": "Whether videos come out in the raters' order: 0 is no relation and 1 is the "
    "same order. It is undefined (\N{EN DASH}) for a constant guess.",
    "p": "How often chance alone would give so large a lead. Up to 0.05 counts as shown.",
}
_SKILL_SET_UP = {
    "Split, fold": "How videos are held out for testing, one fold at a time: by trainee "
    "(trainee), one trainee at a time (louo), a trainee's later attempts (next), by attempt "
    "(loso), by video (video) or as the sheet says (own).",
    "Backbone, sampler": "The network that describes the frames, and how the 16 frames are "
    "chosen: by content (ca) or evenly (uniform).",
}
_AVERAGE_PRECISION = (
    "AP, mAP",
    "Average precision: how far the frames that show a label come first when all are ranked by "
    "its score. 100 is perfect, and chance is about the share of frames that show it. mAP is the "
    "mean over the labels.",
)
_WORKFLOW_METRICS = {  # a term and its meaning, by the metric that calls for them
    "accuracy": ("Accuracy", "The share of a video's labelled frames that get the right label."),
    "f1": (
        "F1",
        "Balances a label's missed frames against those that are wrongly given it. A rare label "
        "counts as much as a common one. 100 is perfect.",
    ),
    "edit": (
        "Edit",
        "Whether the steps come in the right order, whatever their timing. Flickering between "
        "labels lowers it. 100 is perfect.",
    ),
    "f1_10": (
        "F1@10, 25, 50",
        "F1 over whole steps. One counts as found if it overlaps a true step by that percentage.",
    ),
    "map": _AVERAGE_PRECISION,
    "ap_ivt": _AVERAGE_PRECISION,
    "ap_i": ("I, V, T", "A triplet's instrument, verb and target. IVT needs all three right."),
    "ap_cystic_plate": (
        "C1, C2, C3",
        "The criteria of the Critical View of Safety: two structures, the hepatocystic triangle "
        "and the cystic plate.",
    ),
}
_WORKFLOW_SET_UP = {
    "Encoder, frozen": "The network that describes each frame. A frozen one is not trained here.",
    "In brackets": "The loss that training minimised, and the labels that it saw: all those of a "
    "frame's own task (partial), or one positive label a frame (single).",
}
_SHARED = {
    "Tie, \N{DAGGER}": "Two figures are equal, or the 95% interval of their difference on the same "
    "people or surgeries includes zero. A table's best figure is bold only if it ties with none.",
    "Test, validation": "Validation videos choose a model's epoch and settings. Test videos choose "
    "nothing, so only they say how it will do on new ones.",
    "Interval, ±": "The range beneath a figure is its 95% interval, which allows for who happened "
    "to be tested. ± is the standard deviation over folds or seeds.",
}


def skill_terms(results: SkillResults) -> dict[str, str]:
    models = [predictions.model for predictions in results.predictions]
    terms = _SKILL_METRICS | _heads(models) | _SKILL_SET_UP | _SHARED
    if any(model.loss for model in models):
        terms["Loss"] = "The error that training minimised. Blank: the head's usual one."
    return terms


def workflow_terms(results: WorkflowResults) -> dict[str, str]:
    shown = {metric for result in results.task_results for metric in result.estimates}
    metrics = dict(entry for metric, entry in _WORKFLOW_METRICS.items() if metric in shown)
    models = [result.model for result in results.task_results]
    return metrics | _heads(models) | _WORKFLOW_SET_UP | _SHARED


def _heads(models: Iterable[Model]) -> dict[str, str]:
    heads = {model.head: built_in_head(model) for model in models}
    return {name: head.summary if head else "A model of your own." for name, head in heads.items()}
