"""Jobs for a head's `fit`, on data that a benchmark holds in memory."""

from dataclasses import replace
from pathlib import Path

from surg.cache import Cache
from surg.heads.contract import Fitted, Hardware, Job
from surg.heads.inputs import Inputs
from surg.heads.registry import HEADS, LOSSES
from surg.heads.workflow.frames import FrameTable
from surg.runs.run import Model
from surg.study.model import PARTS, Fold, Labels
from surg.study.settings import Settings
from surg.video import LABELLED


def fit_workflow(
    root: Path, labels: Labels, backbone: str, name: str, settings: Settings
) -> Fitted:
    """What `surg train-heads` would train, on the parts that the labels give."""
    head, videos = HEADS[name], list(labels.videos)
    parts = [tuple(video for video in videos if labels.videos[video].part == p) for p in PARTS]
    model = Model("workflow", name, "paper", backbone, LABELLED, None, head.loss, head.labels)
    recipe = head.recipe(settings)
    if head.recipe_for:
        recipe = head.recipe_for(replace(model, checkpoint=head.checkpoint), recipe)
    inputs = Inputs(Cache(root / "cache"), videos, head.reads, backbone, LABELLED, labels=labels)
    job = Job(
        model, Fold(1, *parts), settings.seed, recipe, inputs, FrameTable(labels),
        Hardware("cpu"), LOSSES[head.loss], (head.checkpoint,),
    )  # fmt: skip
    (fitted,) = head.fit([job])
    return fitted
