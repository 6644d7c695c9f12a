"""The pixels of the frames that a video file is asked for, by the least decoding that is sure."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import islice

import numpy as np
from PIL import Image

from surg.extract.decode.decoded import DecodedFrame
from surg.extract.decode.footage import Footage
from surg.extract.decode.labelled import labelled
from surg.extract.decode.pictures import squash
from surg.extract.decode.scaling import Scaler
from surg.extract.decode.sparse import Irregular
from surg.extract.decode.thinning import Thinning
from surg.extract.decode.with_decord import DecordFrames
from surg.video import Decoding, Video

Rendered = tuple[int, float, np.ndarray]  # a frame's index, time and pixels


def read(
    video: Video, decoding: Decoding, thinning: Thinning | None, open_: Callable[[], Footage]
) -> Iterator[Rendered]:
    """`open_` gives the file from its start."""
    is_labelled = video.numbers is not None or video.rate

    def chosen(frames: Iterator[DecodedFrame], fps: float) -> Iterator[DecodedFrame]:
        frames = labelled(video, frames, 1 / fps) if is_labelled else frames
        return thinning(frames) if thinning else frames

    done = 0
    if decoding.decoder == "pyav" and (is_labelled or thinning or video.trim):
        with suppress(Irregular), closing(open_()) as indexed, closing(open_()) as footage:
            index = indexed.index()
            wanted = list(chosen(indexed.promised_frames(index), indexed.fps))
            render = _renderer(video, decoding, footage)
            for frame in footage.wanted_frames(index, wanted):
                yield frame.number, frame.time, render(frame)
                done += 1
            return
    with closing(open_()) as footage:
        render = _renderer(video, decoding, footage)
        for frame in islice(chosen(footage.intact_frames(), footage.fps), done, None):
            yield frame.number, frame.time, render(frame)


def _renderer(
    video: Video, decoding: Decoding, footage: Footage
) -> Callable[[DecodedFrame], np.ndarray]:
    if decoding.decoder == "pyav":
        scale = Scaler(video.crop, decoding.resize)
        return lambda decoded: scale(decoded.picture, footage.orientation)
    # decord hides damage and misreports times, so it supplies the pixels and nothing else.
    frames = DecordFrames(video.path, footage.container.pulse)
    return lambda decoded: squash(
        Image.fromarray(frames.advance_to(decoded.position)), video, decoding.resize
    )
