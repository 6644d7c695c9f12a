"""The pixels of the frames that a recording is asked for, by the least decoding that is sure."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache

import numpy as np
from PIL import Image

from surg.errors import SurgError
from surg.extract.decode.decoded import DecodedFrame
from surg.extract.decode.labelled import labelled
from surg.extract.decode.pictures import squash
from surg.extract.decode.recording import Recording
from surg.extract.decode.scaling import Scaler
from surg.extract.decode.sparse import Irregular
from surg.extract.decode.thinning import Thinning
from surg.extract.decode.with_decord import DecordFrames
from surg.video import Decoding, Video

Rendered = tuple[int, float, np.ndarray]  # a frame's index, time and pixels


def read(
    video: Video, decoding: Decoding, thinning: Thinning | None, recording: Recording
) -> Iterator[Rendered]:
    is_labelled = video.numbers is not None or video.rate
    render = _renderer(video, decoding, recording)

    def chosen(frames: Iterator[DecodedFrame]) -> Iterator[DecodedFrame]:
        frames = labelled(video, frames, 1 / recording.fps) if is_labelled else frames
        return thinning(frames) if thinning else frames

    given = -1  # the number of the last frame
    if decoding.decoder == "pyav" and (is_labelled or thinning or video.trim):
        with suppress(Irregular):
            for frame in recording.wanted_frames(list(chosen(recording.promised_frames()))):
                yield frame.number, frame.time, render(frame)
                given = frame.number
            return
    for frame in chosen(recording.intact_frames()):
        if frame.number > given:
            yield frame.number, frame.time, render(frame)


def _renderer(
    video: Video, decoding: Decoding, recording: Recording
) -> Callable[[DecodedFrame], np.ndarray]:
    if decoding.decoder == "pyav":
        scale = Scaler(video.crop, decoding.resize)
        return lambda decoded: scale(decoded.picture, decoded.orientation)

    # decord hides damage and misreports times, so it supplies the pixels and nothing else.
    reader_of = lru_cache(1)(lambda path: DecordFrames(path, recording.pulse))

    def render(decoded: DecodedFrame) -> np.ndarray:
        if recording.has_damage:
            raise SurgError(f"{video.title} is damaged, so decord miscounts. Use --decoder pyav.")
        part = recording.parts[decoded.part]
        pixels = reader_of(part.path).advance_to(decoded.position - part.first_position)
        return squash(Image.fromarray(pixels), video, decoding.resize)

    return render
