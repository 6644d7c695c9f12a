"""What the benchmarks share: the machine's name, and the time and memory of a command."""

import platform
import re
import subprocess
import sys
import time
import timeit
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np
import psutil

SURG = [sys.executable, "-m", "surg"]


def cpu_model() -> str:
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return platform.processor()
    fields = dict(re.findall(r"^([\w ]+?)\s*: (.*)$", info.read_text(), re.MULTILINE))
    flags = {"avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_int8"}
    found = sorted(flags & set(fields.get("flags", "").split()))
    return f"{fields.get('model name')} (family {fields.get('cpu family')}; {', '.join(found)})"


def matmul_rate() -> float:
    """The arithmetic limit: operations a second in a large float32 product, on all cores."""
    square = np.ones((3000, 3000), np.float32)
    return 2 * 3000**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=4))


def measure(*command: object) -> tuple[float, float]:
    """Run a command to success: its seconds, and the peak megabytes of it and its children."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.05):
                raise SystemExit(f"failed: {command}")
            return time.perf_counter() - start, peak / 1e6


def draw_videos(study: Path, count: int, seconds: float, size: str = "320x240") -> Path:
    """Synthetic videos that differ in their bytes: copies of one clip, each with its own tail."""
    (study / "videos").mkdir(parents=True)
    first = study / "videos/v0.mp4"
    draw_video(first, seconds, size)
    for number in range(1, count):
        copy_video(first, first.with_stem(f"v{number}"), number)
    return study


def draw_video(path: Path, seconds: float, size: str) -> None:
    """H.264 at 30 frames a second, with a key frame every 2 s. It repeats every 10 s."""
    import av

    loop = BytesIO()
    pattern = f"testsrc2=size={size}:rate=30:duration={min(seconds, 10)}"
    with av.open(pattern, format="lavfi") as source, av.open(loop, "w", "mp4") as target:
        stream = target.add_stream("libx264", 30, {"preset": "veryfast", "g": "60"})
        stream.width, stream.height = map(int, size.split("x"))
        for frame in source.decode():
            frame.pict_type = av.video.frame.PictureType.NONE
            target.mux(stream.encode(frame))
        target.mux(stream.encode())
    with av.open(path, "w") as target:
        for turn in range(max(1, round(seconds / 10))):
            with av.open(BytesIO(loop.getvalue())) as source:
                if not turn:
                    stream = target.add_stream_from_template(source.streams[0])
                for packet in (packet for packet in source.demux() if packet.size):
                    shift = round(10 * turn / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    target.mux(packet)


def copy_video(source: Path, target: Path, number: int) -> None:
    """An MP4 file with the same frames, and bytes of its own."""
    padding_box = (12).to_bytes(4, "big") + b"free" + number.to_bytes(4, "big")
    target.write_bytes(source.read_bytes() + padding_box)


def tiny_backbone(folder: Path) -> list[object]:
    """Options for a narrow random ResNet, where the pipeline is measured and not the model."""
    import timm
    from timm.models._hub import save_for_hf

    narrow = {
        "layers": [1, 1, 1, 1],
        "channels": [4, 4, 4, 4],
        "stem_width": 4,
        "stem_type": "deep",
    }
    model = timm.create_model("resnet50", num_classes=1, **narrow)
    save_for_hf(model, folder, model_args=narrow, safe_serialization=True)
    return ["--backbone", "resnet50", "--weights", folder]
