"""`surg predict` in a workflow study: what happens when, in a new surgery."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from surg.cache import Cache
from surg.errors import Problem, SurgError, raise_errors
from surg.evaluate.timeline.model import Predictor, choose_predictor
from surg.evaluate.timeline.result import Timeline, Timelines
from surg.extract.encoders import find_encoder
from surg.extract.replay import extract_like, extract_with
from surg.study.model import Labels, Study
from surg.video import LABELLED, Video

SPARSEST = 5  # times a temporal head's own step; far beyond it, the head mostly reads empty slots


def predict_workflow(
    found: Sequence[Video],
    study: Study,
    cache: Cache,
    *,
    head: str | None = None,
    backbone: str | None = None,
    split: str | None = None,
    out: str | Path | None = None,
    device: str = "auto",
) -> Timelines:
    """Write each video's timeline to `out` (by default the study's `timelines` folder)."""
    raise_errors(study.problems)
    assert study.labels
    predictor = choose_predictor(study, cache, head, backbone, split)
    rate = study.settings.workflow.rate
    videos = [_sampled(video, rate) for video in found]
    folder = Path(out) if out else study.root / "timelines"
    folder.mkdir(parents=True, exist_ok=True)  # fail before the slow part
    seen = _learned_from(predictor, study.labels)
    contents = {cache.identities[video]["content"] for video in seen & cache.identities.keys()}
    timelines = []
    with TemporaryDirectory(prefix="surg-", ignore_cleanup_errors=True) as scratch:
        made, failures = _encode(predictor, videos, Path(scratch), study, cache, device)
        entries = made.features(made.listed()[0][0]).entries if made.listed() else {}
        for video in (video for video in videos if video.id in entries):
            times = entries[video.id].read("index") / (video.fps or rate)
            step = float(np.median(np.diff(times))) if len(times) > 1 else 1 / rate
            known = made.identities[video.id]["content"] in contents or any(
                video.path.resolve() == study.videos[own].path.resolve()
                for own in seen & study.videos.keys()
            )
            warnings = [
                "The model has learned from this surgery, so this is no test of it."
            ] * known
            warnings += _too_sparse(step, rate, predictor)
            logits = predictor.logits(entries[video.id].read("features"), times)
            timelines.append(
                Timeline(
                    video.id,
                    video.path,
                    times,
                    step,
                    logits,
                    predictor,
                    study.labels.names,
                    warnings,
                )
            )
    written = [path for timeline in timelines for path in timeline.save(folder)]
    return Timelines(timelines, written, failures)


def _learned_from(predictor: Predictor, labels: Labels) -> set[str]:
    """The videos of the training and validation surgeries, in whichever dataset."""
    videos = {video for run in predictor.runs for video in run.videos["train"] + run.videos["val"]}
    surgeries = {labels.videos[video].surgery for video in videos}
    return {video for video, own in labels.videos.items() if own.surgery in surgeries}


def _too_sparse(step: float, rate: float, predictor: Predictor) -> Iterator[str]:
    if step > 2 / rate:
        yield (
            f"The pictures' numbers put them {step:g} s apart. If they count the frames of "
            "a video, set its frame rate as `fps` under [video] in surg.toml."
        )
    if predictor.time_step and step > SPARSEST * predictor.time_step:
        yield (
            f"'{predictor.model.head}' learned from frames {predictor.time_step:g} s apart, and "
            f"these are {step:g} s apart. A per-frame head, such as `linear`, may do better."
        )


def _sampled(video: Video, rate: float) -> Video:
    """The video at no more than `rate` frames a second."""
    if video.fps is None:
        return replace(video, rate=rate)
    numbers = np.array(video.numbers)
    _, kept = np.unique(
        ((numbers - numbers[0]) * rate / video.fps).round(6) // 1, return_index=True
    )
    files = tuple(video.files[place] for place in kept)
    return replace(video, files=files, numbers=tuple(numbers[kept].tolist()))


def _encode(
    predictor: Predictor,
    videos: list[Video],
    scratch: Path,
    study: Study,
    cache: Cache,
    device: str,
) -> tuple[Cache, list[Problem]]:
    """Features in a scratch cache, made as those that the model was trained on."""
    backbone = str(predictor.model.backbone)
    if not (own := predictor.runs[0].details.get("encoder")):
        recipe = cache.recipe(backbone, LABELLED)
        return extract_like(recipe, videos, scratch, device=device, study=study)
    if not (study.runs_dir / own).is_dir():
        raise SurgError(
            f"The encoder of '{predictor.model.head}' is gone from {study.runs_dir / own}. "
            "Restore it, or choose another model with --head."
        )
    encoder = find_encoder(backbone, str(study.runs_dir / own))
    if not encoder.has_text:  # a saved CLIP describes itself; others need their table in surg.toml
        encoder = find_encoder(backbone, str(study.runs_dir / own), study)
    encoders, decoder = {predictor.model.head: encoder}, study.settings.video.decoder
    return extract_with(encoders, videos, scratch, decoder=decoder, device=device)
