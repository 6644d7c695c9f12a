"""The decoder process. It answers requests until its parent goes."""

import json
import os
import queue
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from surg.errors import SurgError
from surg.extract.decode import pictures, playable, reading
from surg.extract.decode.process import REPAIR
from surg.extract.decode.recording import Recording
from surg.extract.decode.thinning import Thinning
from surg.video import Decoding, Dropout, Video

BATCH = 16


class Replies:
    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe = pipe
        self._sent = time.monotonic()

    def send(self, reply: dict[str, Any], pixels: bytes = b"") -> None:
        self._pipe.write(json.dumps({**reply, "bytes": len(pixels)}).encode() + b"\n")
        self._pipe.write(pixels)
        self._pipe.flush()
        self._sent = time.monotonic()

    def pulse(self) -> None:
        """Show progress through frames that are passed over, or slow to come."""
        if time.monotonic() - self._sent > 0.25:
            self.send({})


def answer(request: dict[str, Any], video: Video, replies: Replies) -> None:
    thinning = Thinning(**request["thinning"]) if request.get("thinning") else None
    threads, is_probe = request["threads"], request["task"] == "probe"
    if request["task"] == "describe":
        replies.send(playable.describe(video, replies.pulse))
    elif request["task"] == "copy":
        for count in playable.write_copy(video, Path(request["path"]), threads, replies.pulse):
            if count % BATCH == 0:
                replies.send({"frames": count})
    elif video.fps is not None and is_probe:
        replies.send(asdict(pictures.probe(video)))
    elif video.fps is not None:
        frames = pictures.read(video, request["resize"], thinning, threads, replies.pulse)
        send_frames(frames, replies)
    elif is_probe:
        replies.send(asdict(Recording(video, threads, replies.pulse).probe(request["count"])))
    else:
        decoding = Decoding(request["decoder"], request["resize"])
        recording = Recording(video, threads, replies.pulse)
        send_frames(reading.read(video, decoding, thinning, recording), replies, recording.dropouts)
        for warning in recording.warnings:
            replies.send({"warning": warning})


def send_frames(
    frames: Iterator[reading.Rendered], replies: Replies, dropouts: Sequence[Dropout] = ()
) -> None:
    sent = 0
    while batch := list(islice(frames, BATCH)):
        index, times, pixels = zip(*batch, strict=True)
        reply = {"index": index, "times": times, "dropouts": list(map(asdict, dropouts))}
        replies.send(reply, np.stack(pixels).tobytes())
        sent = len(reply["dropouts"])
    if len(dropouts) > sent:  # the trim ends in one
        replies.send({"index": [], "times": [], "dropouts": list(map(asdict, dropouts))})


def listen(pipe: BinaryIO, requests: queue.SimpleQueue[bytes]) -> None:
    """Runs beside the decoding, so that even a stuck decoder ends when its parent does."""
    for line in pipe:
        requests.put(line)
    os._exit(0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    replies = Replies(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # whatever a library prints must not land among the pixels
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # on Windows, imports hang while stdin is read
    threading.Thread(target=listen, args=(pipe, requests), daemon=True).start()
    while True:
        request = json.loads(requests.get())
        fields = request["video"]
        video = Video(**{**fields, "files": tuple(map(Path, fields["files"]))})
        error = None
        try:
            answer(request, video, replies)
        except SurgError as fault:
            error = str(fault)
        except Exception as fault:  # a strange file can provoke anything; it costs that file alone
            cause = getattr(fault, "strerror", None) or str(fault).strip().rpartition("\n")[2]
            error = f"{video.title} cannot be read: {cause}. {REPAIR}"
        replies.send({"done": True, "error": error})


if __name__ == "__main__":
    main()
