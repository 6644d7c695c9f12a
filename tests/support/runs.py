"""Saved runs, read as their documented files, and jobs for a head's `fit`."""

import numpy as np
from safetensors.numpy import load_file

from surg.heads.contract import Hardware, Job
from surg.runs.run import Model
from surg.runs.store import RunStore
from surg.study.model import Fold
from surg.train.skill import skill_material


def saved_runs(folder, **model):
    runs = RunStore(folder).runs
    return [run for run in runs if model.items() <= vars(run.model).items()]


def tensors(folder, run, name="predictions"):
    return load_file(folder / "runs" / run.place / f"{name}.safetensors")


def material_of(folder):
    return skill_material(RunStore(folder), "dinov2", "uniform")


def skill_job(head, material, train, val=(), setting="video", fold=1, device="cpu", **job):
    """`train` and `val` are rows. Every video is tested."""
    ids = np.array(material.inputs.videos)
    parts = Fold(fold, tuple(ids[list(train)]), tuple(ids[list(val)]), tuple(ids))
    model = Model("skill", head.name, "own", setting=setting)
    inputs = material.inputs.declaring(head.reads_in(setting))
    job = {"seed": 0, "recipe": None} | job
    return Job(model, parts, inputs=inputs, truth=material.truth, hardware=Hardware(device), **job)
