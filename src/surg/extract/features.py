"""`surg extract`: find what the cache lacks, and have the pipeline make it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from surg.cache import Cache
from surg.errors import Problem, Result, SurgError, refuse_options, require_known
from surg.extract.encoders import Encoder, find_encoder
from surg.extract.extractor import CacheTally, Extractor
from surg.extract.job import ExtractionOptions
from surg.extract.lengths import require_clear_times
from surg.extract.outputs import OUTPUTS
from surg.study.model import NO_COMMENT, Study
from surg.study.settings.workflow import MAX_RATE
from surg.video import LABELLED, SAMPLERS, TIMELINE, WHOLE
from surg.workspace import load_study, study_problems

DEFAULT_BACKBONE = {"skill": "dinov2", "workflow": "clip"}


@dataclass
class Extraction(Result):
    cache_dir: Path
    tallies: list[CacheTally] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    then: str = "surg train-heads"  # if nothing went wrong

    def text(self) -> str:
        done = all(problem.notice for problem in self.problems)
        then = self.then if done else "mend the errors, and run the command again"
        return "\n".join([*map(str, self.tallies), f"The cache is {self.cache_dir}. Next: {then}"])


def extract_features(
    folder: str | Path = ".",
    backbones: str | Encoder | Sequence[str | Encoder] = (),
    samplers: Sequence[str] = (),
    *,
    rate: float | None = None,
    weights: str | Path | None = None,
    name: str | None = None,
    exact: bool = False,
    device: str = "auto",
    decoder: str | None = None,
    keep_frames: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    wait: float = 60,
    shard: str | None = None,
) -> Extraction:
    """Fill the study's cache with what is missing.

    `rate` is a timeline's steps a second. A video that cannot be read costs that video alone: it is
    named in the result's `problems`.
    """
    study, cache = load_study(folder)
    backbones = [backbones] if isinstance(backbones, str | Encoder) else backbones
    backbones = backbones or [DEFAULT_BACKBONE[study.kind]]
    if (weights or name) and len(backbones) > 1:
        raise SurgError("--weights and --name describe one backbone. Extract each on its own.")
    if workers and scheduler:
        raise SurgError("--workers starts a cluster and --scheduler joins one. Give one of them.")
    weights = str(weights) if weights else None
    encoders = [find_encoder(backbone, weights, study) for backbone in backbones]
    asked = [samplers] if isinstance(samplers, str) else samplers
    wants_timeline = rate is not None or any(encoder.kind == "video" for encoder in encoders)
    samplers = _in_order(
        study, asked or _default_samplers(study, cache, wants_timeline, keep_frames)
    )
    _require_suitable(encoders, samplers, rate, keep_frames)
    if LABELLED in samplers and cache.timeline_rates():
        study, cache = load_study(folder, follow_timelines=False)
    if LABELLED in samplers:
        require_clear_times(study)
    rates = [_rate(study, cache, name or encoder.name, rate) for encoder in encoders]
    options = ExtractionOptions(
        samplers,
        decoder or study.settings.video.decoder,
        exact,
        device,
        keep_frames,
        OUTPUTS if _measures_outputs(study, max(rates)) else (),
    )
    part, parts = _parse_shard(shard or "1/1")
    problems = study_problems(study, cache)
    videos = _videos(study, samplers, problems)[part::parts]

    with Extractor(cache, videos, options, workers, scheduler, wait) as extractor:
        extractor.forget_renamed(study.views[WHOLE])
        for sampler in samplers:
            needed = study.videos_for("skill" if sampler in SAMPLERS else "workflow")
            # Only a clip's 16 frames are always kept, so only they can be encoded for nothing.
            known = cache.index.keys() if sampler in SAMPLERS else needed
            absent = sorted(known - study.views[WHOLE].keys())
            extractor.add_absent(sampler, absent[part::parts], needed)
        for encoder, its_rate in zip(encoders, rates, strict=True):
            label = name or encoder.name
            extractor.encode(encoder, label, _portable(weights, study.root), its_rate)
            if encoder.tap:  # the name may have meant the model's own output before
                cache.names.drop(f"texts/{label}/")
            elif study.labels and encoder.has_text and part == 0:
                extractor.encode_texts(encoder, label, "prompts", study.labels.prompts)
        if study.ratings and study.ratings.comments and part == 0:
            comments = [text for texts in study.ratings.comments.values() for text in texts]
            gpt2 = find_encoder("gpt2", None, study)
            extractor.encode_texts(gpt2, "gpt2", "comments", [*comments, NO_COMMENT])
    then = "surg train-heads" if study.labelled else "add ratings, then surg train-heads"
    if parts > 1:
        then = f"the other shards, then {then}"
    problems = list(dict.fromkeys([*problems, *extractor.problems]))
    return Extraction(cache.path, extractor.tallies, problems, then)


def cache_frames(folder: str | Path = ".") -> Extraction:
    """Store the pixels that end-to-end training streams, without encoding them."""
    study, cache = load_study(folder)
    require_clear_times(study)
    decoder = study.settings.video.decoder
    options = ExtractionOptions([LABELLED], decoder, keep_frames=True)
    with Extractor(cache, list(study.views[LABELLED]), options) as extractor:
        extractor.encode(None, "frames")
    return Extraction(cache.path, extractor.tallies, extractor.problems)


def _default_samplers(
    study: Study, cache: Cache, wants_timeline: bool, keep_frames: bool
) -> list[str]:
    """Labels get a timeline where the videos are decoded whole anyway, or have timelines."""
    if not study.labels:
        return ["ca"]
    if study.ratings:
        return ["ca", TIMELINE]
    has_only_timelines = {sampler for _, sampler in cache.listed()} == {TIMELINE}
    return [TIMELINE if wants_timeline or (has_only_timelines and not keep_frames) else LABELLED]


def _in_order(study: Study, samplers: Sequence[str]) -> list[str]:
    """The first one's pass over a video yields the frames of the next, up to `labelled`."""
    known = [TIMELINE]
    known += SAMPLERS if "skill" in study.kinds else []
    known += [LABELLED] if study.labels else []
    require_known(f"sampler for a {' and '.join(study.kinds)} study:", samplers, known)
    return [sampler for sampler in known if sampler in samplers]


def _require_suitable(
    encoders: Sequence[Encoder], samplers: Sequence[str], rate: float | None, keep_frames: bool
) -> None:
    if rate is not None and TIMELINE not in samplers:
        raise SurgError("--rate is that of a timeline. Add --sampler timeline, or leave it out.")
    if rate is not None and not 0 < rate <= MAX_RATE:
        raise SurgError(f"--rate must be above 0 and at most {MAX_RATE} a second, not {rate:g}.")
    if list(samplers) == [TIMELINE]:
        refuse_options("a timeline, whose frames are not kept", **{"keep-frames": keep_frames})
    for encoder in encoders:
        if encoder.kind == "text":
            raise SurgError(
                f"'{encoder.name}' encodes comments, and runs by itself when there are any."
            )
        if encoder.kind == "video" and LABELLED in samplers:
            raise SurgError(
                f"'{encoder.name}' encodes clips, and not single labelled frames. Use --sampler "
                "timeline, which gives it a window at each step."
            )


def _rate(study: Study, cache: Cache, label: str, asked: float | None) -> float:
    """Unless told otherwise, a backbone's timelines go on at the rate that they have."""
    usual = study.labels.rate if study.labels else 1.0
    return asked or study.settings.workflow.rate or cache.timeline_rates().get(label, usual)


def _measures_outputs(study: Study, rate: float) -> bool:
    """Motion needs most of the frames, which a long surgery's slow timeline does not."""
    chosen = study.settings.workflow.motion
    return bool(study.ratings) or ((not study.labels or rate > 1) if chosen is None else chosen)


def _videos(study: Study, samplers: Sequence[str], problems: Sequence[Problem]) -> list[str]:
    videos = study.views[LABELLED if list(samplers) == [LABELLED] else WHOLE]
    if not videos and not (study.cache_dir / "zarr.json").exists():
        causes = [problem.message for problem in problems if not problem.notice]
        remedy = (
            f"There are no videos in {study.root / 'videos'}. Put some there, or point the study "
            "at your data with `surg init --data PATH`."
        )
        raise SurgError("\n".join(causes or [remedy]))
    return sorted(videos)


def _parse_shard(shard: str) -> tuple[int, int]:
    """I counts from 1; 0/N means N/N, so job arrays may count either way."""
    match = re.fullmatch(r"\s*(\d+)\s*/\s*([1-9]\d*)\s*", shard)
    if match:
        number, count = int(match[1]), int(match[2])
        if number <= count:
            return (number - 1) % count, count
    raise SurgError(f"--shard {shard} is not of the form I/N with I up to N, such as 3/8.")


def _portable(weights: str | None, root: Path) -> str | None:
    """Local weights inside the study are named from its folder, so that it can move."""
    if weights is None or not Path(weights).exists():
        return weights
    path = Path(os.path.abspath(weights))  # noqa: PTH100 - links into a hub cache stay links
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)
