"""Tiny synthetic datasets in the released layouts of Cholec80, CholecT50/45 and Endoscapes2023.

Labels follow from the video and frame number (`phase_of`, `criteria_of`, `triplets_of`), and
`picture` paints them into the frame, so a model can learn them and a test can check a join.
"""

import json
from pathlib import Path

import numpy as np
from PIL import Image

PHASES = (
    "Preparation", "CalotTriangleDissection", "ClippingCutting", "GallbladderDissection",
    "GallbladderPackaging", "CleaningCoagulation", "GallbladderRetraction",
)  # fmt: skip
T50_PHASES = (
    "preparation", "carlot-triangle-dissection", "clipping-and-cutting", "gallbladder-dissection",
    "gallbladder-packaging", "cleaning-and-coagulation", "gallbladder-extraction",
)  # fmt: skip
TRIPLETS = (7, 17, 60, 99)  # the only ones that occur
SIDE = 32


def phase_of(second, seconds):
    return min(7 * second // seconds, 6)


def criteria_of(video, step):
    return [bool((video + step) >> bit & 1) for bit in range(3)]


def triplets_of(video, second):
    return [triplet for bit, triplet in enumerate(TRIPLETS) if (5 * second + video) >> bit & 1]


def picture(video, second, phase=0, flags=()):
    """Top half: red is 30 x phase, green the second, blue the video. Below: a box per flag."""
    pixels = np.zeros((SIDE, SIDE, 3), np.uint8)
    pixels[: SIDE // 2] = 30 * phase, 8 * second % 256, video
    for place, flag in enumerate(flags):
        pixels[SIDE // 2 :, 8 * place : 8 * place + 8] = 255 * flag
    return pixels


def write_study(folder, *data, extra=""):
    """A surg.toml in `folder` that names the datasets; `extra` is more TOML."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = json.dumps([str(path) for path in data])
    (Path(folder) / "surg.toml").write_text(f"data = {paths}\n{extra}\n")
    return Path(folder)


def write_cholect50(root, videos=(1, 2, 8, 6), seconds=8, footage=True, t45=False):
    """By default two training surgeries, one for validation and one for testing."""
    root = Path(root)
    for video in videos:
        name = f"VID{video:02d}"
        annotations, lines = {}, []
        for second in range(seconds):
            phase, triplets = phase_of(second, seconds), triplets_of(video, second)
            annotations[str(second)] = [[t, *[-1] * 13, phase] for t in triplets or [-1]]
            lines.append(",".join(map(str, [second, *(int(t in triplets) for t in range(100))])))
            if footage:
                pixels = picture(video, second, phase, [t in triplets for t in TRIPLETS])
                _save(root / ("data" if t45 else "videos") / name / f"{second:06d}.png", pixels)
        if t45:
            _write(root / "triplet" / f"{name}.txt", "\n".join(lines) + "\n")
        else:
            content = {
                "info": {"description": "synthetic"},
                "categories": {"phase": dict(enumerate(T50_PHASES))},
                "video": video,
                "fps": 1,
                "num_frames": seconds,
                "annotations": annotations,
            }
            _write(root / "labels" / f"{name}.json", json.dumps(content))
    return root


def write_endoscapes(root, train=(5, 6), val=(122,), test=(162,), steps=8, footage=True):
    """Rated frames are 1000, 1125, ...; each is followed by a picture that nobody rated."""
    root = Path(root)
    for part, videos in {"train": train, "val": val, "test": test}.items():
        images = []
        for video in videos:
            for step in range(steps):
                frame, met = 1000 + 125 * step, criteria_of(video, step)
                votes = [(2 * flag + step % 2) / 3 for flag in met]
                images.append({"file_name": f"{video}_{frame}.jpg", "video_id": video, "ds": votes})
                for number in (frame, frame + 25) if footage else ():
                    _save(root / part / f"{video}_{number}.jpg", picture(video, step, 0, met))
        _write(root / part / "annotation_ds_coco.json", json.dumps({"images": images}))
        _write(root / f"{part}_vids.txt", "".join(f"{video:.18e}\n" for video in videos))
    return root


def write_cholec80(root, videos=(1, 2, 41, 51), seconds=7, layout="frames", short=()):
    """`layout` is "frames", "videos" or None. Phase files have 25 x seconds + 1 rows.

    The frame archive has `seconds` pictures. A video has a frame for each row, or one fewer if its
    number is in `short`.
    """
    root = Path(root)
    for video in videos:
        name, rows = f"video{video:02d}", 25 * seconds + 1
        phases = [phase_of(row // 25, seconds) for row in range(rows)]
        lines = "".join(f"{row}\t{PHASES[phase]}\n" for row, phase in enumerate(phases))
        _write(root / "phase_annotations" / f"{name}-phase.txt", "Frame\tPhase\n" + lines)
        tools = "".join(f"{25 * second}\t1\n" for second in range(seconds))
        _write(root / "tool_annotations" / f"{name}-tool.txt", "Frame\tGrasper\n" + tools)
        frames = [picture(video, row // 25, phase) for row, phase in enumerate(phases)]
        if layout == "frames":
            for second in range(seconds):
                _save(root / "frames" / name / f"{name}_{second + 1:06d}.png", frames[25 * second])
        elif layout == "videos":
            _write(root / "videos" / f"{name}-timestamp.txt", "Frame\tPhase\n")
            write_film(root / "videos" / f"{name}.mp4", frames[: rows - (video in short)])
    return root


def write_film(path, frames, fps=25):
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        lossless = {"preset": "ultrafast", "qp": "0"}
        stream = container.add_stream("libx264", fps, lossless, width=SIDE, height=SIDE)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())


def planted_features(labels, width=32, noise=0.5, seed=0):
    """Features by video id and embeddings by prompt, as `support.caches.fill_cache` takes them.

    A frame is the sum of its positive labels' embeddings, plus noise.
    """
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(len(labels.names), width))
    features = {
        video: rows.positives @ vectors + noise * rng.normal(size=(len(rows.numbers), width))
        for video, rows in labels.videos.items()
    }
    return features, dict(zip(labels.prompts, vectors, strict=True))


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
