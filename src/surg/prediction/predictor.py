"""A trained model, and how new videos get to it: extracted as its training videos were."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from surg.cache import Cache, Entry
from surg.errors import Problem, SurgError, refuse_options
from surg.extract.encoders import Encoder, find_encoder
from surg.extract.models import Models
from surg.extract.replay import extract_like, extract_with
from surg.files import digest_files, scratch_folder
from surg.heads.contract import Head, Learned
from surg.heads.inputs import Inputs, encoder_label
from surg.heads.workflow.alone import among_all
from surg.runs.files import check_encoder
from surg.runs.run import Model
from surg.study.model import Study
from surg.video import LABELLED, Video

Weights = str | Path | Encoder | None  # where the encoder is now, if it has moved


@dataclass(frozen=True)
class Predictor:
    head: Head
    model: Model
    members: Mapping[str | None, Sequence[Learned]]  # by setting; their scores are averaged
    features: dict[str, Any] | None  # see `Cache.recipe`. None for a head on pixels

    def apply(self, inputs: Inputs, setting: str | None = None) -> np.ndarray:
        assert self.head.apply
        declared = inputs.declaring(self.head.reads_in(setting))
        scores = np.mean([self.head.apply(member, declared) for member in self.members[setting]], 0)
        if self.model.task:
            assert inputs.labels
            return among_all(scores, inputs.labels, self.model.task)
        return scores


@dataclass(frozen=True)
class Extracted:
    """New videos in a scratch cache."""

    cache: Cache
    videos: Sequence[Video]  # those that could be read
    entries: Mapping[str, Entry]  # their features, or their frames for a head on pixels
    problems: Sequence[Problem]
    template: Inputs

    def inputs(self, video: Video, **more: Any) -> Inputs:
        return replace(self.template.of([video.id]), **more)


@dataclass(frozen=True)
class Scratch:
    """Extracts new videos into a temporary cache. Nothing is added to the study's own."""

    folder: Path
    study: Study
    weights: Weights
    device: str
    models: Models = field(default_factory=Models)

    def extract(
        self,
        predictor: Predictor,
        videos: Sequence[Video],
        texts: Sequence[str] = (),
        later: dict[str, Any] | None = None,
    ) -> Extracted:
        """All that the head reads of `videos`. See `extract_like` for `later`."""
        study, weights, start = self.study, self.weights, None
        if recipe := predictor.features:
            module = weights if isinstance(weights, Encoder) else None
            moved = {"weights": str(weights)} if weights and not module else {}
            cache, problems = extract_like(
                recipe | moved, videos, self.folder, texts=texts, device=self.device, study=study,
                encoder=module, later=later, models=self.models,
            )  # fmt: skip
            backbone, sampler = recipe["label"], recipe["sampler"]
        else:
            (learned,) = predictor.members[None]
            encoders = _trained_encoders(predictor, learned, study)
            if encoders:
                refuse_options("a model that has its own encoder", weights=weights)
            else:
                start = _starting_encoder(predictor, learned, study, weights)
            decoder = study.settings.video.decoder
            cache, problems = extract_with(
                encoders, videos, self.folder, decoder=decoder, device=self.device
            )
            backbone, sampler = next(iter(encoders), None), LABELLED
        template = Inputs(cache, (), (), backbone, sampler, labels=study.labels, encoder=start)
        entries = _entries(cache, backbone, sampler)
        readable = [video for video in videos if video.id in entries]
        return Extracted(cache, readable, entries, problems, template)


@contextmanager
def new_scratch(study: Study, weights: Weights, device: str) -> Iterator[Scratch]:
    with scratch_folder() as folder:
        yield Scratch(folder, study, weights, device)


def _entries(cache: Cache, backbone: str | None, sampler: str) -> dict[str, Entry]:
    """Nothing is listed if no video could be read."""
    if backbone:
        is_listed = (backbone, sampler) in cache.listed()
        return cache.features(backbone, sampler).entries if is_listed else {}
    return cache.frames(sampler).entries if cache.listed("frames") else {}


def _trained_encoders(predictor: Predictor, learned: Learned, study: Study) -> dict[str, Encoder]:
    encoders = {}
    for folder, checksum in learned.details.encoders.items():
        if not (path := study.runs_dir / folder).is_dir():
            raise SurgError(
                f"The encoder of '{predictor.head.name}' is gone from {path}. "
                "Restore it, or choose another model with --head."
            )
        check_encoder(path, checksum)
        encoder = find_encoder(str(predictor.head.encoder), str(path))
        if not encoder.has_text:  # a saved CLIP describes itself; others need surg.toml's table
            encoder = find_encoder(str(predictor.head.encoder), str(path), study)
        encoders[encoder_label(folder)] = encoder
    return encoders


def _starting_encoder(
    predictor: Predictor, learned: Learned, study: Study, weights: Weights
) -> Encoder:
    encoder = find_encoder(str(predictor.head.encoder), str(weights) if weights else None, study)
    if digest_files(encoder.files) != learned.recipe["weights"]:
        raise SurgError(
            f"'{predictor.head.name}' was trained on other weights of {predictor.head.encoder}. "
            "Give those with --weights."
        )
    return encoder
