"""Writes two tiny synthetic studies, as this version stores them, for every later one to open.

    PYTHONPATH=tests python tests/formats/make.py tests/formats/format-N.zip

Run it once, when a stored format gets a new version. Never replace an older archive.
format-1.zip and format-1-every-head.zip are both the output of commit 4151c2a.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from support.auto import exercise
from support.caches import fill_cache
from support.checkpoints import checkpoint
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

[gcn]
epochs = 2

[temporal]
stages = 1
layers = 2
channels = 4
epochs = 2
"""
TRAINING = {
    "skill": {"folds": [1], "split": "louo"},
    "workflow": {"heads": ["zero-shot", "linear", "gcn", "temporal-causal", "temporal-offline"]},
}


def skill(folder):
    for number in range(8):
        write_video(folder / f"videos/v{number}.mp4", exercise(1 - number / 16, number), fps=20)
    rows = [f"v{n},t{n // 2},{1 + n // 2},Remark {n % 2}\n" for n in range(8)]
    (folder / "ratings.csv").write_text("".join(["video,trainee,flow,comment\n", *rows]))
    crop = "[video]\ncrop = [0.1, 0, 1, 1]\n"
    (folder / "surg.toml").write_text(f"{TINY}{crop}[encoders.gpt2]\nweights = 'gpt2'\n")
    shutil.copytree(checkpoint("gpt2"), folder / "gpt2")
    assert not surg.extract_features(folder, [quarters()], ["uniform"]).problems
    surg.train_heads(folder, **TRAINING["skill"])
    shutil.rmtree(folder / "gpt2")
    model = surg.save_model(folder / "model.safetensors", folder).path
    video = write_video(folder / "new.mp4", exercise(0.8, 50), fps=20)
    return {
        "scores": surg.predict(video, folder, model=model, weights=quarters()).to_json()[0][
            "scores"
        ]
    }


def workflow(folder):
    """The sheet has no split, so one is drawn."""
    for number in range(5):
        shades = 20 * number + 5 * np.arange(8, dtype=np.uint8)
        frames = np.broadcast_to(shades[:, None, None, None], (8, 32, 32, 3)).copy()
        write_video(folder / f"videos/v{number}.mp4", frames, fps=1)
    steps = {"open": 0, "close": 4}
    rows = [f"v{n},{start},{start + 4},{step}\n" for n in range(5) for step, start in steps.items()]
    (folder / "labels.csv").write_text("".join(["video,start,end,step\n", *rows]))
    task = '[workflow.tasks.step]\nkind = "one-of"\nlabels = ["open", "close"]\n'
    (folder / "surg.toml").write_text(TINY + task)
    assert not surg.extract_features(folder, [quarters()]).problems
    prompts = {
        f"a photo of {step}.": np.cos(np.arange(12) + start) for step, start in steps.items()
    }
    fill_cache(folder, texts=prompts, text_encoder="quarters")
    surg.train_heads(folder, **TRAINING["workflow"])
    return {}


def main(archive):
    with tempfile.TemporaryDirectory() as root:
        for make in skill, workflow:
            folder = Path(root, make.__name__)
            expected = make(folder)
            shutil.rmtree(folder / "videos")
            surg.collect_garbage(folder / "cache", ["frames"], yes=True)
            surg.export_cache(folder / "cache", folder / "export.h5")
            features = surg.open_cache(folder / "cache").features("quarters")
            expected["features"] = {video: array.tolist() for video, array in features.items()}
            expected["rows"] = surg.evaluate_runs(folder).to_json()
            expected["training"] = TRAINING[make.__name__]
            (folder / "expected.json").write_text(json.dumps(expected))
        shutil.make_archive(archive.removesuffix(".zip"), "zip", root)


if __name__ == "__main__":
    main(sys.argv[1])
