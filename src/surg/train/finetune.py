"""`surg finetune`: train an encoder and its head together, on frames streamed from the cache."""

import filecmp
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from surg.cache import Cache
from surg.device import resolve_device
from surg.errors import Problem, SurgError, raise_errors, require_known
from surg.extract.encoders import find_encoder
from surg.extract.features import cache_frames
from surg.files import digest_files, new_folder
from surg.heads.catalogue import AnyLoss, Catalogue
from surg.heads.contract import Hardware, Head
from surg.heads.inputs import Inputs
from surg.heads.registry import HEADS
from surg.loop.processes import Processes, join_processes
from surg.runs.files import check_encoder
from surg.runs.run import Details
from surg.runs.store import RunStore
from surg.study.model import Study
from surg.train.grid import Grid, Material
from surg.train.request import Request
from surg.train.result import TrainingResult
from surg.train.workflow import begin, clean_folds


def finetune(
    folder: str | Path = ".",
    *,
    weights: str | Path | None = None,
    epochs: int | None = None,
    heads: Sequence[str] = (),
    split: str | None = None,
    folds: Sequence[int] = (),
    losses: Sequence[AnyLoss] = (),
    labels: Sequence[str] = (),
    checkpoints: Sequence[str] = (),
    seeds: int | None = None,
    last_blocks: int | None = None,
    batch_size: int | None = None,
    micro_batch: int | None = None,
    device: str = "auto",
) -> TrainingResult:
    """Train CLIP and the label graph end to end, or the `heads` that are named, such as baselines.

    The same call resumes after a kill, and keeps runs that are up to date. Under `torchrun`, the
    processes share each batch. The encoder becomes the backbone `finetuned`.
    """
    on_pixels = {name: head for name, head in HEADS.items() if head.end_to_end}
    require_known("end-to-end head", heads, on_pixels)
    names = heads or [name for name, head in on_pixels.items() if head.trains_by_default]
    chosen = [head for name, head in on_pixels.items() if name in names]
    store = RunStore(folder)
    study, catalogue = store.study, Catalogue(store.study)
    options = {"epochs": epochs, "last_blocks": last_blocks}
    options |= {"batch_size": batch_size, "micro_batch": micro_batch}
    request = Request(
        split=split, folds=folds, seeds=seeds, losses=catalogue.add_losses(losses), labels=labels,
        checkpoints=checkpoints, options=options,
    )  # fmt: skip
    if not study.labels:
        raise SurgError(
            "`surg finetune` needs a workflow study, with labels for frames. For a skill study, "
            "run `surg train-heads` or `surg pretrain`."
        )
    start = None if weights is None else str(weights)
    encoders = [find_encoder(str(head.encoder), start, study) for head in chosen]
    if start and len({encoder.has_text for encoder in encoders}) > 1:
        raise SurgError(
            "--weights cannot be both a CLIP and a ResNet. Train those heads apart, or give each "
            "backbone its `weights` under [encoders.NAME] in surg.toml."
        )
    with join_processes(resolve_device(device)) as processes:
        grid = Grid(store, catalogue, request, Hardware(device, processes))
        drawn, table = begin(grid)
        fill = partial(_cache_pixels, study, processes)
        rows = study.labels.cached_rows
        pixels = Inputs(
            store.cache, list(rows), labels=study.labels, cache_pixels=fill, scored=rows
        )
        for head, encoder in zip(chosen, encoders, strict=True):
            grid.result.add(*_unheeded(head, grid))
            settings = encoder.settings()
            seen = settings.get("training", {})
            inputs = replace(pixels, backbone=head.encoder, encoder=encoder)
            identity = {"encoder": settings, "weights": digest_files(encoder.files)}
            clean = clean_folds(grid, drawn, head.encoder, seen)
            runs = grid.train(head, Material(inputs, table, identity, seen), drawn, clean)
            if runs and head.trains_by_default and processes.leads:
                first = min(runs, key=lambda run: (run.fold, run.seed))
                grid.result.encoder = _publish(study, first.details)
    return grid.result if processes.leads else TrainingResult(store.folder)


def _unheeded(head: Head, grid: Grid) -> list[Problem]:
    """Options serve several heads at once, so one that a head lacks is only pointed out."""
    request = grid.request
    heeded = request.overrides(grid.catalogue.recipe(head))
    given = [key for key, value in request.options.items() if value is not None]
    options = [key.replace("_", "-") for key in given if key not in heeded]
    if not head.takes_loss and set(request.losses) - {head.loss}:
        options.append("loss")
    return [Problem(f"--{name} does not apply to '{head.name}'.", notice=True) for name in options]


def _cache_pixels(study: Study, processes: Processes) -> Cache:
    """Called only once there is something to train: it may decode many gigabytes."""
    if processes.leads:
        raise_errors(cache_frames(study.root).problems)
    processes.wait()
    return Cache(study.cache_dir, study.videos.values(), study.views)


def _publish(study: Study, details: Details) -> Path | None:
    """A copy, so that the next fine-tuning takes over the name and destroys no encoder."""
    source, backbone = study.runs_dir / str(details.encoder), study.runs_dir / "finetuned"
    if not source.is_dir():  # deleted to free the disk
        return None
    _, differing, absent = filecmp.cmpfiles(source, backbone, [p.name for p in source.iterdir()])
    if differing or absent:
        check_encoder(source, details.encoder_checksum)
        with new_folder(backbone, replace=True) as draft:
            shutil.copytree(source, draft, dirs_exist_ok=True)
    return backbone
