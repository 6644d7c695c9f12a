"""Drawn frames as a video file."""

from collections.abc import Iterable
from pathlib import Path

import av
from PIL import Image

from surg.files import new_file


def save_video(path: Path, frames: Iterable[Image.Image], fps: int) -> None:
    with new_file(path) as draft, av.open(draft, "w") as container:
        # On one thread the encoder gives the same bytes whatever the machine's core count.
        stream = container.add_stream("h264", fps, {"preset": "veryfast", "threads": "1"})
        stream.pix_fmt = "yuv420p"
        for number, frame in enumerate(frames):
            if number == 0:
                stream.width, stream.height = frame.size
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
