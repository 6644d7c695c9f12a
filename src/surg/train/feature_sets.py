"""Which of the cached features a training uses."""

from surg.cache import Cache
from surg.errors import SurgError, require_known
from surg.study.model import Kind
from surg.train.request import Request
from surg.video import LABELLED, SAMPLERS, TIMELINE

SAMPLERS_FOR: dict[Kind, tuple[str, ...]] = {"skill": SAMPLERS, "workflow": (TIMELINE, LABELLED)}


def feature_sets(cache: Cache, kind: Kind, request: Request) -> list[tuple[str, str | None]]:
    """The names and samplers of those that were asked for, or of all that serve `kind`."""
    cached = [(name, sampler) for name, sampler in cache.listed() if sampler in SAMPLERS_FOR[kind]]
    if not cached:
        raise SurgError(f"{cache.path} holds no features yet. Run `surg extract` first.")
    try:
        require_known("cached backbone", request.backbones, dict(cache.listed()))
    except SurgError as error:
        raise SurgError(f"{error} To add one, run `surg extract --backbone NAME`.") from None
    cached = [(name, sampler) for name, sampler in cached if name in (request.backbones or [name])]
    asked = [sampler for sampler in request.samplers if sampler in SAMPLERS_FOR[kind]]
    lacking = set(asked) - {sampler for _, sampler in cached}
    if lacking or not cached:
        sampler = min(lacking, default=SAMPLERS_FOR[kind][0])
        raise SurgError(
            f"{', '.join(request.backbones or dict(cached))}: nothing is cached for the {sampler} "
            f"sampler. Run `surg extract` with `--sampler {sampler}` first."
        )
    return [(name, sampler) for name, sampler in cached if sampler in (asked or [sampler])]


def has_features(cache: Cache, kind: Kind, request: Request) -> bool:
    return any(
        sampler in SAMPLERS_FOR[kind] and name in (request.backbones or [name])
        for name, sampler in cache.listed()
    )


def extract_command(cache: Cache, backbone: str, sampler: str | None) -> str:
    """What adds to a feature set the videos that it lacks."""
    if cache.is_added(backbone, sampler):
        return f"cache.add_features({backbone!r}, ...)"
    made = cache.named("features", backbone, sampler)
    command = f"surg extract --backbone {made['backbone']} --sampler {made['sampler']}"
    command += f" --weights {made['weights']}" if made["weights"] else ""
    command += f" --name {backbone}" if backbone != made["backbone"] else ""
    return command + (" --exact" if made["exact"] else "")
