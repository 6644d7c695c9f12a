"""Drawn frames as a video file."""

from collections.abc import Iterable
from pathlib import Path

import av
from PIL import Image

from surg.files import new_file


def save_video(path: Path, frames: Iterable[Image.Image], fps: int) -> None:
    with new_file(path) as draft, av.open(draft, "w") as container:
        # One thread and a fixed quantiser: otherwise x264's bytes differ from run to run.
        stream = container.add_stream(
            "h264", fps, {"preset": "veryfast", "threads": "1", "qp": "20"}
        )
        codec = stream.codec_context
        codec.pix_fmt = "yuv420p"
        for number, frame in enumerate(frames):
            if number == 0:
                codec.width, codec.height = frame.size
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
