"""`surg pretrain`: teach a VideoMAE encoder to fill in masked clips of unlabelled video."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from rich.filesize import decimal

from surg.cache import Cache, Entry
from surg.cache.entry import Json
from surg.device import resolve_device
from surg.errors import Problem, SurgError, raise_errors, unknown
from surg.extract.encoders import Encoder, find_encoder
from surg.extract.encoders.checkpoint import read_json
from surg.files import digest, digest_files, leftovers, new_folder, remove, rename, write_json
from surg.loop.processes import join_processes
from surg.loop.state import save_tensors
from surg.progress import log
from surg.study.model import Study
from surg.study.settings.pretrain import PretrainRecipe
from surg.study.settings.workflow_heads import EndToEnd
from surg.train.pretrain.clips import cache_clips
from surg.train.pretrain.footage import find_sources
from surg.train.pretrain.learn import ClipTable, Lesson
from surg.train.pretrain.model import SIZES, Size, starting_model
from surg.train.pretrain.picture import draw_rebuilt
from surg.train.workflow.exposure import FILE_NAME as SEEN
from surg.video import Decoding
from surg.workspace import load_study

NAME = "surgical-ssl"
RECORD = "pretraining.json"


@dataclass(frozen=True)
class Pretraining:
    """`curves` has a value for each epoch: `train_loss`, `held_out_loss` and `zeros_loss`."""

    lines: list[str] = field(default_factory=list)
    curves: dict[str, list[float]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n".join(self.lines)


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
    if size and size not in SIZES:
        raise unknown("size", size, SIZES)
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
        plan = processes.from_leader(lambda: _plan(study, cache, videos, recipe))
        entries = [Entry(cache.path / video["entry"]) for video in plan["videos"]]
        table = ClipTable(entries, [video["held_out"] for video in plan["videos"]])
        facts = {
            "recipe": recipe.model_dump(exclude={*EndToEnd.model_fields, "disk_gb"}),
            "seed": seed,
            "start": digest_files(start.checkpoint().files) if start else asdict(defaults),
            "clips": digest([[entry.attrs["arrays"] for entry in entries], table.left_out]),
        }
        is_current = processes.from_leader(lambda: _key_of(out) == digest(facts))
        unfinished = study.runs_dir / "unfinished" / f"{NAME}-{digest(facts)}"
        if not is_current:
            if processes.leads:
                log.info("%s", _footage(table))
                _warn_of_others(unfinished)
            lesson = Lesson(model, table, recipe, seed, processes)
            curves = lesson.learn(unfinished)
        if not processes.leads:
            return Pretraining()

    lines = [_footage(table)]
    if not is_current:
        trained = {v["id"]: v["content"] for v in plan["videos"] if not v["held_out"]}
        record = {"key": digest(facts), **facts, "videos": trained, "curves": curves}
        draw_rebuilt(lesson, out.with_suffix(".png"))
        lines += _publish(model, out, record, start)
        remove(unfinished)
    problems = [Problem(**problem) for problem in plan["problems"]]
    curves = read_json(out / RECORD)["curves"]
    lines += [
        _measured(table, curves, problems),
        f"{out} is up to date." if is_current else f"Wrote the encoder to {out}",
        *[f"Wrote {out.with_suffix('.png')}, which shows real frames."] * (not is_current),
        f"Next: surg extract --backbone {NAME}",
    ]
    return Pretraining(lines, curves, problems)


def _recipe(study: Study, size: Size, options: dict[str, Any]) -> PretrainRecipe:
    """Options overrule surg.toml, which overrules the size's defaults."""
    chosen = {"epochs": size.epochs, "batch_size": size.batch_size}
    chosen |= study.settings.pretrain.model_dump(exclude_none=True)
    chosen |= {name: value for name, value in options.items() if value is not None}
    rate = size.learning_rate or 1.5e-4 * chosen["batch_size"] / 256
    try:
        return PretrainRecipe.model_validate({"learning_rate": rate, **chosen})
    except ValidationError as error:
        fault = error.errors()[0]
        raise SurgError(f"--{str(fault['loc'][0]).replace('_', '-')}: {fault['msg']}.") from None


def _plan(study: Study, cache: Cache, folder: str | Path | None, recipe: PretrainRecipe) -> Json:
    """Fill the cache, and say what it now holds."""
    problems: list[Problem] = []
    sources = find_sources(study, cache, Path(folder) if folder else None, problems)
    decoding = Decoding(study.settings.video.decoder)
    cached = cache_clips(cache, sources, recipe, decoding, problems) if sources else []
    if all(source.held_out for source, _ in cached):
        raise_errors(problems)
        raise SurgError("All these videos are the study's test videos. Give --videos others.")
    videos = [
        {"id": source.item.video.id, "content": source.content, "held_out": source.held_out}
        | {"entry": entry.path.relative_to(cache.path).as_posix()}
        for source, entry in cached
    ]
    return {"videos": videos, "problems": [asdict(problem) for problem in problems]}


def _key_of(folder: Path) -> str | None:
    is_whole = all((folder / name).is_file() for name in (RECORD, SEEN, "model.safetensors"))
    return read_json(folder / RECORD).get("key") if is_whole else None


def _warn_of_others(unfinished: Path) -> None:
    if not unfinished.exists() and any(unfinished.parent.glob(f"{NAME}-*")):
        log.warning(
            "Starting afresh: the unfinished pretraining in %s had other options or videos.",
            unfinished.parent,
        )


def _publish(model: Any, out: Path, record: Json, start: Encoder | None) -> list[str]:
    """Write a transformers checkpoint. An earlier one is moved aside, never deleted."""
    earlier = start.settings().get("training", {}).get("train", {}) if start else {}
    seen = sorted({*record["videos"].values(), *earlier.get("videos", ())})
    lines = []
    for leftover in leftovers(out.parent):
        remove(leftover)
    with new_folder(out) as draft:
        model.config.architectures = [type(model).__name__]
        model.config.save_pretrained(draft)
        save_tensors(draft / "model.safetensors", model.state_dict(), {"format": "pt"})
        write_json(draft / SEEN, {"train": {"videos": seen}})
        write_json(draft / RECORD, record)
        if out.exists():
            aside = out.parent / "superseded" / f"{NAME}-{digest(out.stat().st_mtime_ns)}"
            aside.parent.mkdir(exist_ok=True)
            rename(out, aside)
            lines.append(f"Moved the earlier encoder to {aside}")
    return lines


def _footage(table: ClipTable) -> str:
    left_out = sum(table.left_out)
    size = sum(entry.attrs["arrays"]["jpeg"]["shape"][0] for entry in table.entries)
    share = table.counts.sum() / sum(entry.attrs["windows"] for entry in table.entries)
    return (
        f"Training clips: {len(table.train):,}. Videos: {len(table.entries) - left_out:,}"
        + f", leaving out {left_out} that the study tests on" * bool(left_out)
        + f". The cached clips take {decimal(size)}"
        + f"; to stay within --disk-gb, they are {100 * share:.2g}% of the footage"
        * bool(share < 0.99)
        + "."
    )


def _measured(table: ClipTable, curves: dict[str, list[float]], problems: list[Problem]) -> str:
    if not len(table.held_out):
        return "No held-out loss was measured: each video gives one clip, and all were trained on."
    loss, zeros = curves["held_out_loss"][-1], curves["zeros_loss"][-1]
    if loss >= zeros:
        message = "The model does no better than predicting zeros. Give it more --epochs."
        problems.append(Problem(message, notice=True))
    origin = "the test videos" if any(table.left_out) else "the ends of the training videos"
    return (
        f"Held-out loss: {loss:.4f}, against {zeros:.4f} for predicting zeros "
        f"(clips: {len(table.held_out)}, from {origin})."
    )
