"""Saved runs, read as their documented files."""

from safetensors.numpy import load_file

from surg.runs.store import RunStore


def saved_runs(folder, **model):
    runs = RunStore(folder).runs
    return [run for run in runs if model.items() <= vars(run.model).items()]


def tensors(folder, run, name="predictions"):
    return load_file(folder / "runs" / run.place / f"{name}.safetensors")
