"""A synthetic workflow study whose cached features carry its labels."""

from unittest.mock import patch

from support.caches import fill_cache
from support.datasets import planted_features, write_cholect50, write_endoscapes, write_study
from support.runs import saved_runs, tensors

from surg.heads.workflow.frames import FrameTable
from surg.metrics.precision import task_map
from surg.workspace import load_study

QUICK = "[gcn]\nepochs = 6\nlearning_rate = 0.01\nbatch_size = 16\n[linear]\nepochs = 6\n"


def labelled_study(folder, extra="", seconds=16):
    """CholecT50 and Endoscapes, each with two training surgeries, one to validate, one to test."""
    write_cholect50(folder / "t50", seconds=seconds)
    write_endoscapes(folder / "endoscapes")
    return write_study(folder, "t50", "endoscapes", extra=extra)


def planted_study(folder, extra=QUICK):
    study, _ = load_study(labelled_study(folder, extra))
    features, texts = planted_features(study.labels)
    fill_cache(folder, features, "clip", "labelled", texts=texts, videos=study.videos.values())
    return folder


def change_settings(folder, extra):
    write_study(folder, "t50", "endoscapes", extra=extra)


def runs_of(folder, head):
    return [run for run in saved_runs(folder) if run.model.head == head]


def scores_of(folder, run, part="test"):
    return tensors(folder, run, "predictions")[f"{part}/scores"]


def held_out_map(folder, run):
    table = FrameTable(load_study(folder)[0].labels)
    rows = table.rows(run.videos["test"])
    scores = scores_of(folder, run)
    return task_map(table.positive[rows], scores, table.observed[rows], table.labels.tasks)


def small_frames():
    """Encoders get the 32 pixels a side that were drawn. Shrinking 224 takes much of a step."""
    from surg.extract.encoders.network import Prepare

    forward = Prepare.forward
    return patch.object(Prepare, "forward", lambda self, x: forward(self, x[..., 3::7, 3::7, :]))
