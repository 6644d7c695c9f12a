"""The steps of a pretraining: choose the recipe, gather clips, train, and publish."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from surg.device import resolve_device
from surg.errors import SurgError, require_known
from surg.extract.encoders import find_encoder
from surg.files import digest, digest_files, remove
from surg.loop.processes import join_processes
from surg.progress import log
from surg.study.model import Study
from surg.study.settings.pretrain import PretrainRecipe
from surg.study.settings.workflow_heads import EndToEnd
from surg.train.pretrain.corpus import gather_clips
from surg.train.pretrain.model import SIZES, ModelSize, starting_model
from surg.train.pretrain.picture import draw_rebuilt
from surg.train.pretrain.saved import publish_encoder, saved_curves, saved_key
from surg.train.pretrain.summary import Pretraining, describe_footage, describe_loss, loss_notices
from surg.train.pretrain.trainer import Pretrainer
from surg.workspace import load_study

NAME = "surgical-ssl"


def pretrain(
    folder: str | Path = ".",
    *,
    videos: str | Path | None = None,
    size: str | None = None,
    epochs: int | None = None,
    weights: str | Path | None = None,
    disk_gb: float | None = None,
    batch_size: int | None = None,
    micro_batch: int | None = None,
    device: str = "auto",
) -> Pretraining:
    """Train the backbone `surgical-ssl` on the study's videos, or on the folder `videos`.

    The test videos of the study's default split are left out. The same call resumes after a kill.
    A video that cannot be read costs that video alone: it is named in the result's `problems`.
    """
    if size:
        require_known("size", [size], SIZES)
    study, cache = load_study(folder)
    seed, out = study.settings.seed, study.runs_dir / NAME
    device = resolve_device(device)
    start = find_encoder("videomae", str(weights)) if weights else None
    model, defaults = starting_model(size, start, seed)
    options = {"epochs": epochs, "batch_size": batch_size, "micro_batch": micro_batch}
    recipe = _recipe(study, defaults, options | {"disk_gb": disk_gb})
    if device == "cpu" and defaults is not SIZES["tiny"]:
        log.warning("This size is very slow without a GPU. --size tiny suits a processor.")

    with join_processes(device) as processes:
        footage = Path(videos) if videos else None
        table, problems = gather_clips(study, cache, footage, recipe, processes)
        inputs = {
            "recipe": recipe.model_dump(exclude={*EndToEnd.model_fields, "disk_gb"}),
            "seed": seed,
            "start": digest_files(start.checkpoint().files) if start else asdict(defaults),
            "clips": table.fingerprint,
        }
        key = digest(inputs)
        is_current = processes.from_leader(lambda: saved_key(out) == key)
        unfinished = study.runs_dir / "unfinished" / f"{NAME}-{key}"
        if not is_current:
            if processes.leads:
                log.info("%s", describe_footage(table))
                _warn_of_others(unfinished)
            trainer = Pretrainer(model, table, recipe, seed, processes)
            curves = trainer.train(unfinished)
        if not processes.leads:
            return Pretraining()

    lines = [describe_footage(table)]
    if is_current:
        curves = saved_curves(out)
        written = [f"{out} is up to date."]
    else:
        picture = out.with_suffix(".png")
        draw_rebuilt(trainer, picture)
        record = {"key": key, **inputs, "videos": table.trained_videos, "curves": curves}
        earlier = publish_encoder(model, out, record, start)
        remove(unfinished)
        if earlier:
            lines.append(f"Moved the earlier encoder to {earlier}")
        written = [f"Wrote the encoder to {out}", f"Wrote {picture}, which shows real frames."]
    lines += [describe_loss(table, curves), *written, f"Next: surg extract --backbone {NAME}"]
    return Pretraining(lines, curves, problems + loss_notices(table, curves))


def _recipe(study: Study, size: ModelSize, options: dict[str, Any]) -> PretrainRecipe:
    """Options overrule surg.toml, which overrules the size's defaults."""
    chosen = {"epochs": size.epochs, "batch_size": size.batch_size}
    chosen |= study.settings.pretrain.model_dump(exclude_none=True)
    chosen |= {name: value for name, value in options.items() if value is not None}
    rate = size.learning_rate or 1.5e-4 * chosen["batch_size"] / 256
    try:
        return PretrainRecipe.model_validate({"learning_rate": rate, **chosen})
    except ValidationError as error:
        fault = error.errors()[0]
        option = str(fault["loc"][0]).replace("_", "-")
        raise SurgError(f"--{option}: {fault['msg']}.") from None


def _warn_of_others(unfinished: Path) -> None:
    if not unfinished.exists() and any(unfinished.parent.glob(f"{NAME}-*")):
        log.warning(
            "Starting afresh: the unfinished pretraining in %s had other options or videos.",
            unfinished.parent,
        )
