"""Treats new videos exactly as a study's were treated, for prediction."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from surg.cache import Cache
from surg.cache.entry import Json
from surg.cache.sets import EntrySet
from surg.errors import Problem, SurgError
from surg.extract.encoders import Encoder, find_encoder, find_recorded
from surg.extract.extractor import Extractor
from surg.extract.job import ExtractionOptions, plan_job
from surg.extract.models import Models
from surg.extract.outputs import OUTPUTS
from surg.extract.texts import text_set
from surg.files import digest
from surg.study.model import Study
from surg.video import LABELLED, TIMELINE, Video


def extract_like(
    recipe: Json,
    videos: Sequence[Video],
    cache_dir: Path,
    *,
    texts: Sequence[str] = (),
    device: str = "auto",
    study: Study | None = None,
    encoder: Encoder | None = None,
    later: Json | None = None,
    models: Models | None = None,
) -> tuple[Cache, list[Problem]]:
    """Fill a scratch cache by `Cache.recipe`, with the outputs that it has and no others.

    A `study` supplies its own encoders and weights; an `encoder` made from a module has no name to
    be found by, and is passed again. `later` is the recipe of 16 frames that will be asked for
    next, which a timeline's decoding then yields too.
    """
    cache = Cache(cache_dir, videos)
    encoder = encoder or find_recorded(recipe["backbone"], recipe["weights"], study)
    settings = recipe["features"]["settings"]
    rate = settings.get(TIMELINE, {}).get("rate", 1.0)
    samplers = [recipe["sampler"]]
    if later and TIMELINE in settings and _decodes_alike(recipe, later):
        samplers.append(later["sampler"])
        recipe = later | recipe
    outputs = [output for output in OUTPUTS if output.name in recipe]
    options = ExtractionOptions(
        samplers,
        settings["decoding"]["decoder"],
        recipe["exact"],
        device,
        outputs=outputs,
        scan=(later or recipe)["features"]["settings"].get("scan"),
    )
    cache.create()
    job = plan_job(cache, options, encoder, recipe["sampler"], rate)
    gpt2 = find_encoder("gpt2", None, study) if texts else None
    targets = [job.features, job.scans, *job.outputs, text_set(cache, gpt2) if gpt2 else None]
    for target in targets:
        if target and target.level in recipe:
            _begin_as_in_training(target, recipe)
    with Extractor(cache, [video.id for video in videos], options, models=models) as extractor:
        extractor.encode(encoder, recipe["label"], rate=rate, samplers=samplers[:1])
        if gpt2:
            extractor.encode_texts(gpt2, "gpt2", "comments", texts)
    return Cache(cache_dir), extractor.problems


def extract_with(
    encoders: Mapping[str, Encoder],
    videos: Sequence[Video],
    cache_dir: Path,
    *,
    decoder: str,
    device: str,
) -> tuple[Cache, list[Problem]]:
    """Fill a scratch cache with each encoder's features of the labelled frames, under its label.

    It serves encoders that no recipe describes, such as a fine-tuned one. With no encoder, only
    the frames are stored.
    """
    options = ExtractionOptions([LABELLED], decoder, device=device, keep_frames=not encoders)
    with Extractor(Cache(cache_dir, videos), [video.id for video in videos], options) as extractor:
        for label, encoder in encoders.items():
            extractor.encode(encoder, label)
        if not encoders:
            extractor.encode(None, "frames")
    return Cache(cache_dir), extractor.problems


def _decodes_alike(one: Json, other: Json) -> bool:
    first, second = (recipe["features"]["settings"]["decoding"] for recipe in (one, other))
    return first == second and one["exact"] == other["exact"]


def _begin_as_in_training(target: EntrySet, recipe: Json) -> None:
    trained_on = recipe[target.level]
    if digest(target.settings) != digest(trained_on["settings"]):
        raise SurgError(
            f"The {target.level} for '{recipe['label']}' can no longer be made as they were in "
            "training: weights or settings have changed. Restore them, or run "
            "`surg extract` and `surg train-heads` again."
        )
    target.create(trained_on["machine"])
