"""Feed mutated files to surg's own parsers. Anything but a result or a `SurgError` is a finding.

    python benchmarks/fuzz.py [--seconds 60] [--seed 0] [--out findings] [TARGET ...]

The samples are synthetic. Each target runs in a fork with limits on memory and on time for each
input, so that a hang or a crash in a library is found too. It needs Linux and the `test` extra.
"""

import argparse
import json
import logging
import multiprocessing
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import zipfile
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import av
import psutil

from surg.errors import SurgError
from surg.extract.decode.recording import Recording
from surg.extract.decode.sparse import Irregular
from surg.study import dates, open_study
from surg.study.times import Notation, clock_time, dotted_seconds
from surg.video import Video

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import datasets, sheets, videos

MORE_MEMORY = 2**30  # bytes
SECONDS_EACH = 5  # of processor time
TOKENS = [
    *("0", "-1", "1e99", "1e999", "nan", "inf", "null", "true", "[]", "{}", '""', "0.5", "1,200"),
    *("1:30", "24:00:00", "²", "٣", "½", "+", ";", '"', ",", "."),
    *("9" * 10, "9" * 20, "9" * 400, "9" * 5000, "", " ", "\n", "\t", "\0", "pm", "T", "Z", "-"),
    *("1900-01-09 ", "31/2/27", "+99:99", "March", "h", "min", "a + b", "/", "\\ud800"),
]
RATINGS = [
    ["video", "trainee", "attempt", "date", "finished", "start", "end", "rater", "Flow", "comment"],
    ["a", "Ann", 1, "14/3/27", "yes", 5, "1:30", "R1", 3.5, "slow, careful"],
    ["b + c", "Ben", "pre", "15/3/27 10:30", "no", "", "", "R2", 2, ""],
]
TASKS = '[workflow.tasks.step]\nkind = "one-of"\nlabels = ["cut", "sew"]\n'

Samples = list[tuple[Path, Callable[[], object]]]  # a file, and what reads it


def containers(folder: Path) -> Samples:
    def read(path: Path) -> None:
        with suppress(av.FFmpegError):  # which the decoder's process puts into words
            recording = Recording(Video("a", (path, path)), 1, lambda: None)
            recording.probe(count=True)
            with suppress(Irregular):
                list(recording.wanted_frames(list(recording.promised_frames())[::7]))
            list(recording.intact_frames())

    options = {"g": "5", "bf": "2"}
    paths = [
        videos.write_video(folder / f"a.{suffix}", count=15, size=(32, 32), options=options)
        for suffix in ("mp4", "mkv", "avi", "ts", "flv", "h264")
    ]
    return [(path, lambda path=path: read(path)) for path in paths]


def times(folder: Path) -> Samples:
    def read() -> None:
        cells = path.read_text(errors="replace").split("\n")
        for unit in ("", "frame", "ms", "min", "mm:ss", "h:mm", "h:mm:ss"):
            notation = Notation.of(unit, cells)
            for cell in cells:
                dotted_seconds(cell)
                with suppress(SurgError):
                    notation.frame(cell) if unit == "frame" else clock_time(notation.seconds(cell))

    path = folder / "times.txt"
    path.write_text("4.05\n1:30,5\n1 day, 2:03:00\n1900-01-01 12:01:30 am\n1 min 30 s\n1,200.5")
    return [(path, read)]


def calendar(folder: Path) -> Samples:
    def read() -> None:
        cells = [c for c in path.read_text(errors="replace").split("\n") if dates.readings(c)]
        dates.half_converted(cells)
        dates.settle_order(cells)

    path = folder / "dates.txt"
    path.write_text("2027-03-04T10:30:00+01:00\n14/3/27 1:30 pm\n4 March 2027\n46450.5\n24-03-04")
    return [(path, read)]


def rating_sheets(folder: Path) -> Samples:
    def write_ods(path: Path, rows: list) -> Path:
        span = 'table:number-rows-spanned="1"'
        return sheets.write_ods(path, *([sheets.ods_cell(c, span) for c in row] for row in rows))

    writers = {
        "csv": sheets.write_sheet,
        "xlsx": lambda path, rows: sheets.write_sheet(path, rows, merge=["J2:J3"]),
        "xls": lambda path, rows: sheets.write_xls(path, rows, merge=[(1, 2, 9, 9)]),
        "ods": write_ods,
    }
    samples: Samples = []
    for suffix, write in writers.items():
        sheets.touch_videos(study := folder / suffix, "a", "b", "c")
        samples.append((write(study / f"ratings.{suffix}", RATINGS), lambda s=study: open_study(s)))
    return samples


def label_files(folder: Path) -> Samples:
    value = {"ranges": [{"start": 1, "end": 48}], "timelinelabels": ["cut"]}
    region = {"from_name": "step", "to_name": "video", "type": "timelinelabels", "value": value}
    export = [{"id": 7, "data": {"video": "/data/a.mp4"}, "annotations": [{"result": [region]}]}]
    files = {
        "times/labels.csv": "video,start,end,step,trainee\na,0,1:30,cut,Ann\na,1:30,95,sew,Ann\n",
        "frames/labels.csv": "video,frame,step\na,0,cut\na,25,sew\n",
        "export/a.json": json.dumps(export),
        "times/surg.toml": TASKS,
        "frames/surg.toml": TASKS,
        "export/surg.toml": f'[workflow]\nsheet = "a.json"\nlabel_studio_fps = 24\n{TASKS}',
        "jigsaws/meta_file_Knot_Tying.txt": "Knot_Tying_B001\tN\t19\t1\t2\t3\t4\t5\t4\n",
        "jigsaws/transcriptions/Knot_Tying_B001.txt": "10 40 G1\n41 90 G12\n",
        "jigsaws/video/Knot_Tying_B001_capture1.avi": "a stand-in",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for study in ("times", "frames", "export"):
        sheets.touch_videos(folder / study, "a")
    datasets.write_study(folder / "jigsaws", ".")
    datasets.write_cholect50(folder / "t50", videos=[1], seconds=3)
    datasets.write_cholect50(folder / "t45", videos=[1], seconds=3, t45=True)
    datasets.write_cholec80(folder / "c80", videos=[1], seconds=2)
    datasets.write_endoscapes(folder / "endoscapes", train=[5], steps=2)
    return [
        (path, lambda study=study: open_study(study))
        for study in sorted(folder.iterdir())
        for path in sorted(study.rglob("*"))
        if path.suffix in (".csv", ".json", ".txt")
    ]


TARGETS = {
    "containers": containers,
    "times": times,
    "dates": calendar,
    "sheets": rating_sheets,
    "labels": label_files,
}


def mutated(data: bytes, draw: random.Random) -> bytes:
    """An archive is mostly changed within, where its checksums cannot stop the change."""
    if data.startswith(b"PK") and draw.random() < 0.9:
        with zipfile.ZipFile(BytesIO(data)) as old, zipfile.ZipFile(out := BytesIO(), "w") as new:
            chosen = draw.choice(
                [name for name in old.namelist() if re.search("sheet|cont|book", name)]
            )
            for name in old.namelist():
                new.writestr(
                    name, mutated(old.read(name), draw) if name == chosen else old.read(name)
                )
        return out.getvalue()
    is_binary = b"\0" in data
    changed = bytearray(data)
    for _ in range(draw.choice((1, 1, 2, 4))):
        at, token = draw.randrange(len(changed) + 1), draw.choice(TOKENS).encode()
        length, kind = draw.choice((1, 2, 4, 8, 188)), draw.random()
        if kind < 0.7 and is_binary:
            changed[at : at + length] = draw.choice((b"\0", b"\xff", draw.randbytes(1))) * length
        elif kind < 0.7 and (words := list(re.finditer(rb'\d+|"\w+"|\w+', bytes(changed)))):
            numbers = [word for word in words if word[0].isdigit()]
            changed[slice(*draw.choice(draw.choice((words, numbers or words))).span())] = token
        elif kind < 0.8:
            changed[at:at] = token
        elif kind < 0.97:
            changed[at : at + length] = changed[at : at + length] * draw.choice((0, 2))
        else:
            del changed[at:]
    return bytes(changed)


def keep(path: Path, cause: str, out: Path) -> None:
    """The first input for each cause."""
    folder = out / re.sub(r"\W+", "-", cause)
    if not folder.exists():
        folder.mkdir(parents=True)
        shutil.copy(path, folder)
        (folder / "traceback.txt").write_text(traceback.format_exc(), errors="replace")
        print(f"  {cause}: {folder / path.name}", flush=True)


def try_inputs(samples: Samples, seed: str, until: float, out: Path, tried) -> None:
    limit = psutil.Process().memory_info().vms + MORE_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    while time.monotonic() < until:
        tried.value += 1
        path, read = samples[tried.value % len(samples)]
        original = path.read_bytes()
        path.write_bytes(mutated(original, random.Random(f"{seed} {tried.value}")))
        signal.setitimer(signal.ITIMER_PROF, SECONDS_EACH)  # which ends the process
        try:
            read()
        except SurgError:
            pass
        except BaseException as error:  # a panic in Rust is no `Exception`
            place = traceback.extract_tb(error.__traceback__)[-1]
            keep(path, f"{type(error).__name__} in {place.name} {place.lineno} {path.suffix}", out)
        path.write_bytes(original)


def fuzz(target: str, seconds: float, seed: str, out: Path) -> int:
    fork = multiprocessing.get_context("fork")
    tried = fork.RawValue("q", 0)
    with tempfile.TemporaryDirectory() as folder:
        samples = TARGETS[target](Path(folder))
        originals = {path: path.read_bytes() for path, _ in samples}
        for _, read in samples:  # each must be read as it stands
            assert all(problem.notice for problem in getattr(read(), "problems", ()))
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            process = fork.Process(target=try_inputs, args=(samples, seed, until, out, tried))
            process.start()
            process.join()
            if process.exitcode:
                path, _ = samples[tried.value % len(samples)]
                keep(path, f"exit {process.exitcode} {path.name}", out)
                path.write_bytes(originals[path])
    return tried.value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=60, help="for each target")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--out", type=Path, default=Path("findings"))
    options = parser.parse_args()
    logging.disable()
    for target in options.targets or TARGETS:
        tried = fuzz(target, options.seconds, options.seed, options.out)
        print(f"{target}: {tried:,} inputs", flush=True)
    sys.exit(f"There are findings in {options.out}." if options.out.exists() else 0)


if __name__ == "__main__":
    main()
