"""Shuffled frames a second from the cache, as fine-tuning reads them, against memory maps.

    python benchmarks/streaming.py                 # generated frames
    python benchmarks/streaming.py --study DIR     # a study that has cached its frames

The frames were just checked, so the operating system holds as many as fit in memory. With
--cold it is asked to forget them first, where it can be.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from common import cpu_model

from surg.cache import Cache
from surg.heads.inputs import Inputs
from surg.heads.workflow.frames import FrameTable
from surg.heads.workflow.learn import READERS
from surg.loop import Engine, shuffled
from surg.loop.processes import Processes
from surg.study.model import LabelledFrames, Labels, Task
from surg.video import LABELLED, SIZE
from surg.workspace import load_study

BATCH, SURGERY = 128, 500


def generated(folder: Path, frames: int) -> tuple[Labels, Cache]:
    cache, videos = Cache(folder), {}
    cache.create()
    target = cache.set_for("frames", LABELLED, {"synthetic": True})
    pixels = np.random.default_rng(0).integers(256, size=(SURGERY, SIZE, SIZE, 3), dtype=np.uint8)
    marks = np.ones((SURGERY, 1), bool)
    for name in map(str, range(max(1, frames // SURGERY))):
        cache.index.put(name, {"content": name, "key": name})
        with target.write(name, name, {}) as draft:
            draft.append(pixels=pixels)
        videos[name] = LabelledFrames("synthetic", name, np.arange(SURGERY), marks, marks)
    cache.name(target, "frames", LABELLED)
    return Labels((Task("any", "several-of", range(1)),), ("any",), ("any",), videos), cache


def forget(folder: Path) -> None:
    os.sync()
    for path in (path for path in folder.rglob("0") if path.is_file()):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def rate(batches: Iterable[torch.Tensor]) -> float:
    start = time.perf_counter()
    return sum(map(len, batches)) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--study", type=Path)
    parser.add_argument("--frames", type=int, default=10_000, help="to generate")
    parser.add_argument("--cold", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.study:
            study, cache = load_study(options.study)
            labels = study.labels
        else:
            labels, cache = generated(Path(folder), options.frames)
        table, cached = FrameTable(labels), cache.frames(LABELLED)
        read = Inputs(cache, list(labels.videos), ["pixels"]).frames
        batches = shuffled(table.rows(labels.videos), BATCH, seed=0)(0)
        arrays = [cached.entries[video].map("pixels") for video in labels.videos]
        places = [(array, frame) for array in arrays for frame in range(array.shape[0])]
        engine = Engine(Processes(torch.device("cpu")), readers=READERS)
        readers = {
            "surg": engine.ahead(lambda rows: torch.from_numpy(read(rows)), batches),
            "memory maps, in turn": (
                torch.from_numpy(np.stack([places[row][0][places[row][1]] for row in rows]))
                for rows in batches
            ),
        }
        print(f"{cpu_model()}, {len(places):,} frames, {'cold' if options.cold else 'warm'}")
        for title, stream in readers.items():
            if options.cold:
                forget(cached.set.path)
            print(f"{title:26}{rate(stream):10,.0f} frames a second")


if __name__ == "__main__":
    main()
