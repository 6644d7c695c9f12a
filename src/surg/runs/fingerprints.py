"""A fingerprint of each thing that a head can read. A run is keyed by those that it declares."""

from collections.abc import Iterable
from functools import cached_property

from surg.cache import Cache
from surg.errors import SurgError
from surg.files import digest
from surg.runs.run import Model
from surg.study.model import NO_COMMENT, Kind, Labels, Ratings, Study
from surg.video import LABELLED, Decoding

TEXT_ENCODER = "gpt2"
ABSENT = "absent"
TRUTH: dict[Kind, str] = {"skill": "ratings", "workflow": "labels"}  # what every head learns from
# A change of these needs no extraction.
FROM_THE_SHEET = {*TRUTH.values(), "trainees", "attempts", "wording"}


class Fingerprints:
    """Of a study as it is now. `surg.heads.inputs.Inputs` says what each name stands for."""

    def __init__(self, study: Study, cache: Cache) -> None:
        self._study, self._cache = study, cache
        self._known: dict[tuple[object, ...], str] = {}

    def of(self, model: Model, names: Iterable[str]) -> dict[str, str]:
        return {name: self.one(model, name) for name in names}

    def changed(self, model: Model, then: dict[str, str]) -> list[str]:
        return [name for name, fingerprint in then.items() if self.one(model, name) != fingerprint]

    def one(self, model: Model, name: str) -> str:
        backbone = model.backbone if name in ("features", "prompts") else None
        key = (name, model.kind, backbone, model.sampler)
        if key not in self._known:
            try:
                self._known[key] = self._compute(model, name)
            except SurgError:  # not in the cache; training says so when it reads it
                self._known[key] = ABSENT
        return self._known[key]

    @cached_property
    def durations(self) -> dict[str, float]:
        """The seconds of each rated video that any feature set holds."""
        return cached_durations(self._cache, self._ratings.targets)

    def _compute(self, model: Model, name: str) -> str:
        cache, videos = self._cache, self._study.videos_for(model.kind)
        match name:
            case "ratings":
                ratings = self._ratings
                scores = {video: row.round(9).tolist() for video, row in ratings.targets.items()}
                return digest([ratings.dimensions, ratings.scale, scores])
            case "labels":
                labels = self._labels
                tasks = [(task.name, task.kind, len(task.columns)) for task in labels.tasks]
                frames = {video: rows.packed() for video, rows in labels.videos.items()}
                return digest([tasks, labels.names, frames])
            case "trainees":
                return digest(self._ratings.trainee_numbers(videos).tolist())
            case "attempts":
                facts = self._ratings.spans, self._ratings.rated_before, self._ratings.finished
                return digest([[fact.get(video) for video in videos] for fact in facts])
            case "durations":
                return digest(self.durations)
            case "comments":
                comments = [self._ratings.comments.get(video, [NO_COMMENT]) for video in videos]
                vectors = cache.texts(TEXT_ENCODER, [text for texts in comments for text in texts])
                return digest([[len(texts) for texts in comments], vectors.tobytes().hex()])
            case "wording":
                return digest(self._labels.prompts)
            case "prompts":
                vectors = cache.texts(str(model.backbone), self._labels.prompts)
                return digest(vectors.tobytes().hex())
            case "features":
                return cache.features(str(model.backbone), model.sampler).fingerprint(videos)
            case "pixels":  # by how they are made, as they are cached late and may be collected
                decoding = Decoding(self._study.settings.video.decoder, "bicubic")
                keys = {video: cache.keys_of(LABELLED).get(video) for video in videos}
                return digest([keys, decoding.settings()])
            case _ if model.sampler == LABELLED:  # outputs are measured on whole videos
                return ABSENT
            case _:
                return cache.output(name).fingerprint(videos)

    @property
    def _ratings(self) -> Ratings:
        return self._study.require_ratings()

    @property
    def _labels(self) -> Labels:
        if not self._study.labels:
            raise SurgError(f"{self._study.root} has no labelled frames.")
        return self._study.labels


def cached_durations(cache: Cache, videos: Iterable[str]) -> dict[str, float]:
    wanted, durations = set(videos), {}
    measured_first = sorted(cache.clip_features(), key=lambda name: cache.is_added(*name))
    for backbone, sampler in measured_first:
        entries = cache.features(backbone, sampler).entries
        for video in wanted & entries.keys():
            durations[video] = entries[video].attrs["duration"]
        wanted -= entries.keys()
    return dict(sorted(durations.items()))
