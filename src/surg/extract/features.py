"""`surg extract`: find what the cache lacks, and have the pipeline make it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from surg.errors import Problem, SurgError, require_known
from surg.extract.encoders import Encoder, find_encoder
from surg.extract.extractor import CacheTally, Extractor
from surg.extract.job import ExtractionOptions
from surg.extract.outputs import OUTPUTS
from surg.study.model import NO_COMMENT, Study
from surg.video import LABELLED, SAMPLERS, Video
from surg.workspace import load_study, study_problems

DEFAULT_BACKBONE = {"skill": "dinov2", "workflow": "clip"}


@dataclass
class Extraction:
    cache_dir: Path
    tallies: list[CacheTally] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    then: str = "surg train-heads"  # if nothing went wrong

    def __str__(self) -> str:
        done = all(problem.notice for problem in self.problems)
        then = self.then if done else "mend the errors, and run the command again"
        return "\n".join([*map(str, self.tallies), f"The cache is {self.cache_dir}. Next: {then}"])


def extract_features(
    folder: str | Path = ".",
    backbones: str | Encoder | Sequence[str | Encoder] = (),
    samplers: Sequence[str] = (),
    *,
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

    A video that cannot be read costs that video alone: it is named in the result's `problems`.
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
    options = ExtractionOptions(
        _samplers(study, [samplers] if isinstance(samplers, str) else samplers),
        decoder or study.settings.video.decoder,
        exact,
        device,
        keep_frames,
        OUTPUTS,
    )
    for encoder in encoders:
        _require_suitable(encoder, study)
    part, parts = _parse_shard(shard or "1/1")
    problems = study_problems(study, cache)
    videos = _videos(study, problems)[part::parts]

    with Extractor(cache, videos, options, workers, scheduler, wait) as extractor:
        extractor.forget_renamed(study.videos)
        # A surgery is long, and is encoded only for its labels.
        known = study.labelled if study.kind == "workflow" else cache.index.keys()
        absent = sorted(video for video in known if video not in study.videos)
        extractor.add_absent(absent[part::parts], needed=study.labelled)
        for encoder in encoders:
            label = name or encoder.name
            extractor.encode(encoder, label, weights=_portable(weights, study.root))
            if study.labels and encoder.has_text and part == 0:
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
    decoder = study.settings.video.decoder
    options = ExtractionOptions(_samplers(study, ()), decoder, keep_frames=True, outputs=OUTPUTS)
    with Extractor(cache, list(study.videos.values()), options) as extractor:
        extractor.encode(None, "frames")
    return Extraction(cache.path, extractor.tallies, extractor.problems)


def _samplers(study: Study, asked: Sequence[str]) -> list[str]:
    known = [LABELLED] if study.kind == "workflow" else list(SAMPLERS)
    require_known(f"sampler for a {study.kind} study:", asked, known)
    # CA-Frame goes first: its pass over a video yields the uniform frames too.
    return [sampler for sampler in known if sampler in asked] or known[:1]


def _require_suitable(encoder: Encoder, study: Study) -> None:
    if encoder.kind == "text":
        raise SurgError(
            f"'{encoder.name}' encodes comments, and runs by itself when there are any."
        )
    if encoder.kind == "video" and study.kind == "workflow":
        raise SurgError(
            f"'{encoder.name}' encodes whole clips, and a workflow study needs a feature for each "
            "frame. Choose an image backbone, such as clip or dinov2; `surg backbones` lists them."
        )


def _videos(study: Study, problems: Sequence[Problem]) -> list[Video]:
    if not study.videos and not (study.cache_dir / "zarr.json").exists():
        causes = [problem.message for problem in problems if not problem.notice]
        remedy = (
            f"There are no videos in {study.root / 'videos'}. Put some there, or point the study "
            "at your data with `surg init --data PATH`."
        )
        raise SurgError("\n".join(causes or [remedy]))
    return [study.videos[video] for video in sorted(study.videos)]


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
