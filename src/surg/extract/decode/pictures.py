"""Folders of numbered pictures, and the rules that they share with video files."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from surg.errors import SurgError
from surg.extract.decode import Probe
from surg.extract.decode.decoded import DecodedFrame
from surg.extract.decode.thinning import Thinning
from surg.threads import map_ahead
from surg.video import SIZE, Video

MAX_PIXELS = 40_000_000  # 8K video has 33 million
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
WHOLE = (0.0, 0.0, 1.0, 1.0)


def too_large(path: Path) -> SurgError:
    return SurgError(
        f"{path} has pictures of over {MAX_PIXELS // 10**6} million pixels, which is the limit. "
        "Scale it down: the models see 224 x 224."
    )


def nothing_in_trim(video: Video, seconds: float) -> SurgError:
    return SurgError(
        f"{video.title} has no frame within trim = {list(video.trim or ())}: "
        f"it lasts {seconds:.1f} s. Change `trim` in surg.toml."
    )


def trim_bounds(video: Video) -> tuple[float, float]:
    """A frame is kept if start <= its seconds since the first frame < end."""
    start, end = video.trim or (0, math.inf)
    return start - 1e-6, end - 1e-6  # a frame on the boundary must not depend on rounding


def squash(image: Image.Image, video: Video, resize: str) -> np.ndarray:
    if video.crop:
        image = image.crop(crop_box(video.crop, *image.size))
    return np.asarray(image.resize((SIZE, SIZE), Image.Resampling[resize.upper()]))


def crop_box(crop: tuple[float, ...], width: int, height: int) -> tuple[int, int, int, int]:
    """Left, top, right and bottom in pixels; never empty."""
    left, top = min(round(crop[0] * width), width - 1), min(round(crop[1] * height), height - 1)
    return left, top, max(round(crop[2] * width), left + 1), max(round(crop[3] * height), top + 1)


def probe(video: Video) -> Probe:
    assert video.fps
    kept = within_trim(video)
    return Probe(*open_picture(kept[0][0]).size, rotation=0, fps=video.fps, frames=len(kept))


def read(
    video: Video, resize: str, thinning: Thinning | None, threads: int, pulse: Callable[[], None]
) -> Iterator[tuple[int, float, np.ndarray]]:
    assert video.fps
    frames = [
        DecodedFrame(number, number / video.fps, number, path)
        for path, number in within_trim(video)
    ]

    def render(frame: DecodedFrame) -> tuple[int, float, np.ndarray]:
        return frame.number, frame.time, squash(open_picture(frame.picture), video, resize)

    for rendered in map_ahead(render, thinning(frames) if thinning else frames, threads):
        pulse()
        yield rendered


def within_trim(video: Video) -> list[tuple[Path, int]]:
    assert video.fps
    numbers = video.numbers or range(len(video.files))
    start, end = trim_bounds(video)
    kept = [
        (path, number)
        for path, number in zip(video.files, numbers, strict=True)
        if start <= (number - numbers[0]) / video.fps < end
    ]
    if not kept:
        raise nothing_in_trim(video, (numbers[-1] - numbers[0] + 1) / video.fps)
    return kept


def open_picture(path: Path) -> Image.Image:
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large(path)
            ImageOps.exif_transpose(image, in_place=True)
    except Image.DecompressionBombError:
        raise too_large(path) from None
    except UnidentifiedImageError:
        cause = "is not a picture" if path.stat().st_size else "is empty"
        raise SurgError(f"{path} {cause}. Copy it again from the original.") from None
    except (OSError, SyntaxError) as error:  # Pillow's two ways to say "broken"
        cause = getattr(error, "strerror", None) or "it is incomplete or damaged"
        raise SurgError(f"{path} cannot be read: {cause}. Copy it again.") from None
    if image.mode.startswith("I;16"):  # converting would clip 16-bit grey, not scale it
        return image.point(lambda level: level / 257).convert("RGB")
    return image if image.mode == "RGB" else image.convert("RGB")
