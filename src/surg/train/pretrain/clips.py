"""Clips of 16 JPEG frames in the cache, thinned evenly until they fit a bound on disk use."""

import math
import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from io import BytesIO

import numpy as np
from PIL import Image
from rich.filesize import decimal

from surg.cache import Cache, Entry
from surg.cache.dropouts import as_attrs, dropouts_of
from surg.cache.sets import EntrySet
from surg.cache.upkeep import abandoned
from surg.errors import Problem, SurgError
from surg.extract.decode import Frames, read_frames
from surg.extract.dropouts import dropout_notice
from surg.extract.scan.search import evenly
from surg.files import remove
from surg.progress import log
from surg.study.settings.pretrain import PretrainRecipe
from surg.train.pretrain.footage import SourceVideo, map_videos
from surg.video import CLIP_FRAMES, Decoding, Dropout

QUALITY = 90
AMPLE = 2**16  # bytes for each frame of video: more than JPEG takes even for noise


def cache_clips(
    cache: Cache,
    sources: Sequence[SourceVideo],
    recipe: PretrainRecipe,
    decoding: Decoding,
    problems: list[Problem],
) -> list[tuple[SourceVideo, Entry]]:
    """The checked entry of every source that can be decoded."""
    rate = bytes_per_frame(recipe.disk_gb, sum(source.frames for source in sources))
    settings = {"stride": recipe.stride, "jpeg_quality": QUALITY, "bytes_per_frame": rate}
    target = cache.set_for("clips", "clips", {"decoding": decoding.settings(), **settings})
    for leftover in abandoned(cache):
        remove(leftover)
    target.create({})
    cache.name(target, "clips")
    if any(other.level == "clips" and other.id != target.id for other in cache.sets()):
        message = "The cache also holds clips cut with other settings: see `surg cache gc unused`."
        problems.append(Problem(message, notice=True))
    missing = {source.item.key for source in sources} - target.entries().keys()
    if missing:
        bound = decimal(round(recipe.disk_gb * 1e9))
        log.info("Caching clips of %d videos, within %s in all", len(missing), bound)
    stop = threading.Event()

    def ensure(source: SourceVideo) -> tuple[SourceVideo, Entry]:
        if not source.item.intact(target):
            _write(target, source, decoding, stop)
        entry = source.item.entry(target)
        assert entry
        return source, entry

    try:
        cached = list(map_videos(ensure, sources, "Clips", problems))
    finally:
        stop.set()
    for source, entry in cached:
        problems += dropout_notice(source.item.video.id, dropouts_of(entry))
    return cached


def bytes_per_frame(disk_gb: float, frames: int) -> float:
    """A power of two, so that a few more videos seldom mean that all are cut again."""
    return min(2 ** math.floor(math.log2(disk_gb * 1e9 / frames)), AMPLE)


def count_clips(entry: Entry) -> int:
    return entry.attrs["arrays"]["offsets"]["shape"][0]


def read_clip(entry: Entry, number: int) -> list[Image.Image]:
    [offsets] = entry.part("offsets", number, number + 1)
    data = entry.part("jpeg", offsets[0], offsets[-1])
    frames = np.split(data, offsets[1:-1] - offsets[0])
    return [Image.open(BytesIO(frame.tobytes()), formats=["JPEG"]) for frame in frames]


def _write(
    target: EntrySet, source: SourceVideo, decoding: Decoding, stop: threading.Event
) -> None:
    """Each stretch of the video earns bytes, and a clip is kept once they pay for it."""
    item, rate = source.item, target.settings["bytes_per_frame"]
    stride = int(np.clip(source.frames // CLIP_FRAMES, 1, target.settings["stride"]))
    video = item.video
    attrs = video.provenance()
    dropouts: list[Dropout] = []
    with (
        target.write(item.key, video.id, attrs | {"stride": stride}) as draft,
        closing(_windows(source, stride, decoding, dropouts)) as windows,
    ):
        stored = spent = 0
        for number, window in enumerate(windows, 1):
            if stop.is_set():
                raise SurgError("Interrupted.")
            jpegs = [_jpeg(pixels) for pixels in window.pixels]
            clip: dict[str, np.ndarray] = {
                "jpeg": np.frombuffer(b"".join(jpegs), np.uint8),
                "offsets": np.cumsum([[stored, *map(len, jpegs)]], axis=1, dtype=np.int64),
                "times": window.times[None],
            }
            cost = sum(array.nbytes for array in clip.values())
            gaps = np.diff(window.times) * source.fps / stride  # 1, unless it stands still or jumps
            if dropouts and (abs(gaps - 1) > 0.5).any():
                continue
            if spent + cost <= rate * min(number * stride * CLIP_FRAMES, source.frames):
                draft.append(**clip)
                stored, spent = stored + len(clip["jpeg"]), spent + cost
        if not stored:  # every video has a say
            draft.append(**clip)
        draft.attrs |= {"windows": number, **as_attrs(dropouts)}
        item.require_unchanged()


def _windows(
    source: SourceVideo, stride: int, decoding: Decoding, dropouts: list[Dropout]
) -> Generator[Frames]:
    """The video as clips, end to end. One with too few frames for a clip repeats them."""
    video = source.item.video
    if video.fps:
        numbers = video.numbers and video.numbers[::stride]
        video = replace(video, files=video.files[::stride], numbers=numbers)
    elif stride > 1:  # the decoder then scales only the frames that are kept
        video = replace(video, rate=source.fps / stride)
    held: list[Frames] = []
    is_short = True
    with closing(read_frames(video, decoding, dropouts=dropouts)) as batches:
        for batch in batches:
            frames = Frames.join([*held, batch])
            while len(frames.index) >= CLIP_FRAMES:
                yield frames.rows(slice(CLIP_FRAMES))
                frames, is_short = frames.rows(slice(CLIP_FRAMES, None)), False
            held = [frames]
    if is_short:
        yield frames.rows(evenly(len(frames.index)))


def _jpeg(pixels: np.ndarray) -> bytes:
    file = BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=QUALITY)
    return file.getvalue()
