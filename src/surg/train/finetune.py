"""`surg finetune`: train an encoder and its head together, on frames streamed from the cache."""

import filecmp
import shutil
from collections.abc import Sequence
from functools import cache as once
from functools import partial
from pathlib import Path

from surg.cache import Cache
from surg.device import resolve_device
from surg.errors import Problem, SurgError, raise_errors
from surg.extract.encoders import find_encoder
from surg.extract.features import cache_frames
from surg.files import digest_files, new_folder
from surg.loop.processes import Processes, join_processes
from surg.study.model import Study
from surg.train.workflow.frames import FrameTable, Source
from surg.train.workflow.grid import Grid, Input
from surg.train.workflow.job import Head
from surg.train.workflow.registry import HEADS
from surg.train.workflow.request import Request, WorkflowTraining, require_known
from surg.video import LABELLED
from surg.workspace import load_study


def finetune(
    folder: str | Path = ".",
    *,
    weights: str | Path | None = None,
    epochs: int | None = None,
    heads: Sequence[str] = (),
    split: str | None = None,
    folds: Sequence[int] = (),
    losses: Sequence[str] = (),
    labels: Sequence[str] = (),
    checkpoints: Sequence[str] = (),
    seeds: int | None = None,
    last_blocks: int | None = None,
    batch_size: int | None = None,
    micro_batch: int | None = None,
    device: str = "auto",
) -> WorkflowTraining:
    """Train CLIP and the label graph end to end, or the `heads` that are named, such as baselines.

    The same call resumes after a kill, and keeps runs that are up to date. Under `torchrun`, the
    processes share each batch. The encoder becomes the backbone `finetuned`.
    """
    on_pixels = {name: head for name, head in HEADS.items() if head.needs == "pixels"}
    require_known("end-to-end head", heads, on_pixels)
    chosen = {n: h for n, h in on_pixels.items() if (n in heads if heads else h.by_default)}
    overrides = {"epochs": epochs, "last_blocks": last_blocks}
    overrides |= {"batch_size": batch_size, "micro_batch": micro_batch}
    start = None if weights is None else str(weights)
    request = Request(split, folds, losses, labels, checkpoints, seeds, overrides, start)
    study, cache = load_study(folder)
    if study.kind != "workflow":
        raise SurgError(
            "`surg finetune` needs a workflow study, with labels for frames. For a skill study, "
            "run `surg train-heads` or `surg pretrain`."
        )
    encoders = {name: find_encoder(str(h.backbone), start, study) for name, h in chosen.items()}
    if start and len({encoder.has_text for encoder in encoders.values()}) > 1:
        raise SurgError(
            "--weights cannot be both a CLIP and a ResNet. Train those heads apart, or give each "
            "backbone its `weights` under [encoders.NAME] in surg.toml."
        )
    with join_processes(resolve_device(device)) as processes:
        grid = Grid(study, cache, request, lambda: processes, processes.leads)
        pixels = once(partial(_pixels, study, grid.table, processes))
        for name, head in chosen.items():
            encoder = encoders[name]
            grid.result.problems += _unheeded(name, head, request, study)
            settings = encoder.settings()
            facts = {"encoder": settings, "weights": digest_files(encoder.files)}
            given = Input(head.backbone, pixels, settings.get("training", {}), facts)
            runs = grid.update(name, given, grid.clean_folds(given))
            if runs and head.by_default and processes.leads:
                grid.result.encoder = _publish(study, runs[0].details["encoder"])
    return grid.result if processes.leads else WorkflowTraining(study.runs_dir)


def _unheeded(name: str, head: Head, request: Request, study: Study) -> list[Problem]:
    """Options serve several heads at once, so one that a head lacks is only pointed out."""
    assert head.recipe
    own = head.recipe(study.settings).model_dump()
    given = [key for key, value in request.overrides.items() if value is not None]
    options = [key.replace("_", "-") for key in given if key not in own]
    options += ["loss"] * (head.own_loss and bool(set(request.losses) - {head.loss}))
    return [Problem(f"--{option} does not apply to '{name}'.", notice=True) for option in options]


def _pixels(study: Study, table: FrameTable, processes: Processes) -> Source:
    """Called only once there is something to train: it may decode and check many gigabytes."""
    if processes.leads:
        raise_errors(cache_frames(study.root).problems)
    processes.wait()
    return table.pixels(Cache(study.cache_dir, study.videos.values()).frames(LABELLED))


def _publish(study: Study, encoder: str) -> Path | None:
    """A copy, so that the next fine-tuning takes over the name and destroys no encoder."""
    source, backbone = study.runs_dir / encoder, study.runs_dir / "finetuned"
    if not source.is_dir():  # deleted to free the disk
        return None
    _, differing, absent = filecmp.cmpfiles(source, backbone, [p.name for p in source.iterdir()])
    if differing or absent:
        with new_folder(backbone, replace=True) as draft:
            shutil.copytree(source, draft, dirs_exist_ok=True)
    return backbone
