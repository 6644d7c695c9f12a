"""Attention maps over a video's cached frames, with encoders side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from surg.cache import Cache
from surg.device import resolve_device
from surg.errors import SurgError, some
from surg.extract.encoders import Encoder, find_encoder, find_recorded
from surg.extract.job import encoder_settings
from surg.files import digest, new_file
from surg.study.model import Study
from surg.video import CLIP_FRAMES, SIZE
from surg.workspace import load_study

COLUMNS = 8
BRIGHTEST = 99  # percentile; a few sink patches would otherwise leave all the rest dark


@dataclass(frozen=True)
class Attention:
    frames: np.ndarray  # uint8 (16, 224, 224, 3)
    times: np.ndarray  # seconds
    maps: dict[str, np.ndarray]  # by backbone: (16, rows, columns), each patch's share

    def picture(self) -> Image.Image:
        """Each frame above its maps. The picture names no video."""
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        rows = {"": self.frames}
        for backbone, weights in self.maps.items():
            rows[backbone] = _overlay(self.frames, weights)
        bands = CLIP_FRAMES // COLUMNS
        figure = Figure((14, bands * (1.7 * len(rows) + 0.3)), dpi=100, layout="constrained")
        for band, axes in enumerate(figure.subplots(bands, 1)):
            shown = slice(band * COLUMNS, (band + 1) * COLUMNS)
            sheet = np.vstack([np.hstack(list(row[shown])) for row in rows.values()])
            axes.imshow(sheet, extent=(0, COLUMNS, len(rows), 0))
            axes.set_xticks(np.arange(COLUMNS) + 0.5, [f"{t:.1f} s" for t in self.times[shown]])
            axes.set_yticks(
                np.arange(len(rows)) + 0.5, rows, rotation=90, va="center", parse_math=False
            )
            axes.tick_params(length=0, labeltop=True, labelbottom=False)
            axes.hlines(range(len(rows)), 0, COLUMNS, "white")
            axes.vlines(range(COLUMNS), 0, len(rows), "white")
            axes.set_frame_on(False)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def attention_maps(
    folder: str | Path,
    video: str,
    backbones: Sequence[str | Encoder] = (),
    out: str | Path | None = None,
    *,
    sampler: str | None = None,
    device: str = "auto",
) -> Attention:
    """Where each of `backbones` looks in a video's 16 frames; with `out`, also save the picture.

    By default they are the first two cached transformer backbones. The picture shows real frames.
    """
    if out and Path(out).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise SurgError(f"{out} must be a picture's name, ending in .png or .jpg.")
    attention = attention_of(*load_study(folder), video, backbones, sampler, device)
    if out:
        with new_file(Path(out)) as draft:
            attention.picture().save(draft)
    return attention


def attention_of(
    study: Study,
    cache: Cache,
    video: str,
    backbones: Sequence[str | Encoder] = (),
    sampler: str | None = None,
    device: str = "auto",
) -> Attention:
    frames, times = _frames(cache, video, sampler)
    maps = _maps(study, cache, backbones, frames, resolve_device(device))
    found = dict(maps if backbones else islice(maps, 2))
    if not found:
        raise SurgError(
            f"{cache.path} holds no transformer backbone to draw attention for. "
            "Run `surg extract --backbone dinov2`."
        )
    return Attention(frames, times, found)


def _frames(cache: Cache, video: str, sampler: str | None) -> tuple[np.ndarray, np.ndarray]:
    if video not in cache.keys:
        raise SurgError(f"The study has no video '{video}'. It has {some(list(cache.keys))}.")
    samplers = [sampler] if sampler else [cached for _, cached in cache.listed("frames")]
    for candidate in samplers:
        if entry := cache.frames(candidate).entries.get(video):
            pixels = entry.map("pixels")
            chosen = np.linspace(0, len(pixels) - 1, CLIP_FRAMES).round().astype(int)
            return np.array(pixels[chosen]), entry.read("times")[chosen]
    raise SurgError(f"The cache holds no frames of '{video}'. Run `surg extract --keep-frames`.")


def _maps(
    study: Study, cache: Cache, asked: Sequence[str | Encoder], frames: np.ndarray, device: str
) -> Iterator[tuple[str, np.ndarray]]:
    from surg.extract.encoders.attention_weights import NoAttention, attention_weights

    cached = dict(cache.listed())
    # The paper's comparison is of the surgical encoder with a generic one.
    for backbone in asked or sorted(cached, key=lambda label: label != "surgical-ssl"):
        if isinstance(backbone, Encoder) or backbone not in cached:
            encoder = find_encoder(backbone, None, study)
            yield encoder.name, attention_weights(encoder, frames, device)
            continue
        made = cache.find("features", backbone, cached[backbone])
        if not asked and made.settings["encoder"]["library"] == "torch":
            continue  # a module has no name to be found by
        record = cache.named("features", backbone, cached[backbone])
        encoder = find_recorded(record["backbone"], record["weights"], study)
        now = encoder_settings(cache, encoder, record["exact"])
        if digest(now) != digest({key: made.settings.get(key) for key in now}):
            raise SurgError(
                f"The weights or settings of '{backbone}' have changed since its features were "
                "cached. Restore them, or run `surg extract` again."
            )
        try:
            revision = made.attrs["machine"].get("revision")
            yield backbone, attention_weights(encoder, frames, device, revision)
        except NoAttention:
            if asked:
                raise


def _overlay(frames: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One scale serves the whole clip, so that frames can be compared."""
    from matplotlib import colormaps

    low, high = weights.min(), np.percentile(weights, BRIGHTEST)
    scaled = ((weights - low) / max(high - low, 1e-12)).clip(0, 1).astype(np.float32)
    smoothly = Image.Resampling.BILINEAR
    heat = np.stack([np.asarray(Image.fromarray(m).resize((SIZE, SIZE), smoothly)) for m in scaled])
    grey = frames.mean(-1, keepdims=True)
    return (0.45 * grey + 0.55 * colormaps["inferno"](heat, bytes=True)[..., :3]).astype(np.uint8)
