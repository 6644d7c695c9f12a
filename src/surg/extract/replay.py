"""Treats new videos exactly as a study's were treated, for prediction."""

from collections.abc import Sequence
from pathlib import Path

from surg.cache import Cache
from surg.cache.entry import Json
from surg.errors import Problem, SurgError
from surg.extract.encoders import Encoder, find_encoder, find_recorded
from surg.extract.filling import Filler
from surg.extract.job import Options, plan_job
from surg.extract.texts import text_set
from surg.files import digest
from surg.study.model import Study
from surg.video import Video


def extract_like(
    recipe: Json,
    videos: Sequence[Video],
    cache_dir: Path,
    *,
    texts: Sequence[str] = (),
    device: str = "auto",
    study: Study | None = None,
    encoder: Encoder | None = None,
) -> tuple[Cache, list[Problem]]:
    """Fill a scratch cache by `Cache.recipe`.

    A `study` supplies its own encoders and weights; an `encoder` made from a module has no name to
    be found by, and is passed again.
    """
    cache = Cache(cache_dir, videos)
    encoder = encoder or find_recorded(recipe["backbone"], recipe["weights"], study)
    decoder = recipe["features"]["settings"]["decoding"]["decoder"]
    options = Options([recipe["sampler"]], decoder, recipe["exact"], device)
    cache.create()
    job = plan_job(cache, options, encoder, recipe["sampler"])
    gpt2 = find_encoder("gpt2", None, study) if texts else None
    targets = {"features": job.features, "scans": job.scans, "motion": job.motion}
    for level, target in {**targets, "texts": gpt2 and text_set(cache, gpt2)}.items():
        if target and level in recipe:
            if digest(target.settings) != digest(recipe[level]["settings"]):
                raise SurgError(
                    f"The {level} for '{recipe['label']}' can no longer be made as they were in "
                    "training: weights or settings have changed. Restore them, or run "
                    "`surg extract` and `surg train-heads` again."
                )
            target.create(recipe[level]["machine"])
    with Filler(cache, videos, options) as filler:
        filler.encode(encoder, recipe["label"])
        if gpt2:
            filler.encode_texts(gpt2, "gpt2", "comments", texts)
    return Cache(cache_dir), filler.problems
