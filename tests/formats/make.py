"""Writes two tiny synthetic studies, as this version stores them, for every later one to open.

    PYTHONPATH=tests python tests/formats/make.py tests/formats/format-N.zip

Run it once, when a stored format gets a new version. Never replace an older archive.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support.checkpoints import checkpoint
from support.inception import use_tiny_inception
from support.studies import quarters
from support.videos import write_video

import surg

TINY = """
[paper]
width = 4
regressor_width = 2
attention_heads = 1
epochs = 2

[linear]
epochs = 2
"""


def film(folder, count):
    for number in range(count):
        shades = 20 * number + 5 * np.arange(8, dtype=np.uint8)
        frames = np.broadcast_to(shades[:, None, None, None], (8, 32, 32, 3)).copy()
        write_video(folder / f"videos/v{number}.mp4", frames, fps=1)


def skill(folder):
    film(folder, 8)
    rows = [f"v{n},t{n // 2},{1 + n // 2},Remark {n % 2}\n" for n in range(8)]
    (folder / "ratings.csv").write_text("".join(["video,trainee,flow,comment\n", *rows]))
    (folder / "surg.toml").write_text(f"{TINY}\n[encoders.gpt2]\nweights = 'gpt2'\n")
    shutil.copytree(checkpoint("gpt2"), folder / "gpt2")
    assert not surg.extract_features(folder, [quarters()], ["ca"]).problems
    surg.train_heads(folder, folds=[1], split="louo")
    shutil.rmtree(folder / "gpt2")


def workflow(folder):
    film(folder, 4)
    parts = ["train", "train", "val", "test"]
    rows = [
        f"v{n},{start},{start + 4},{phase},{part}\n"
        for n, part in enumerate(parts)
        for start, phase in [(0, "open"), (4, "close")]
    ]
    (folder / "labels.csv").write_text("".join(["video,start,end,step,split\n", *rows]))
    task = '[workflow.tasks.step]\nkind = "one-of"\nlabels = ["open", "close"]\n'
    (folder / "surg.toml").write_text(TINY + task)
    assert not surg.extract_features(folder, [quarters()]).problems
    surg.train_heads(folder, heads=["linear"])


def main(archive):
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        use_tiny_inception(Path(name), patch)
        root = Path(name, "studies")
        for make in skill, workflow:
            folder = root / make.__name__
            make(folder)
            shutil.rmtree(folder / "videos")
            surg.export_cache(folder / "cache", folder / "export.h5")
            features = surg.open_cache(folder / "cache").features("quarters")
            expected = {
                "features": {video: array.tolist() for video, array in features.items()},
                "rows": surg.evaluate_runs(folder).to_json(),
            }
            (folder / "expected.json").write_text(json.dumps(expected))
        shutil.make_archive(archive.removesuffix(".zip"), "zip", root)


if __name__ == "__main__":
    main(sys.argv[1])
