"""The GCN head on synthetic cached frames, against the paper's recipe as a plain PyTorch loop.

    python benchmarks/gcn.py              # one epoch of the paper's recipe, scaled to its 15
    python benchmarks/gcn.py --full cuda  # no times: the mAP after all 15 on that device

The features imitate CLIP's: a large common part, an offset for each surgery, a weak signal for
each label, and long-tailed label frequencies. They say nothing about accuracy on real surgery.
"""

import argparse
import copy
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import cpu_model, measure
from jobs import fit_workflow
from torch import nn
from torch.nn import functional

from surg.cache import Cache
from surg.files import digest
from surg.heads.workflow.graph import label_graph
from surg.metrics.precision import pooled_map
from surg.study.model import LabelledFrames, Labels, Task
from surg.study.settings import Settings

WIDTH, PAPER_EPOCHS = 768, 15
TASKS = (
    Task("phase", "one-of", range(7)),
    Task("cvs", "several-of", range(7, 10)),
    Task("triplet", "several-of", range(10, 110)),
)
SHARES = (0.5, 0.04, 0.46)  # of the frames, by task, as in the paper
PARTS = {"train": (36, 1.0), "val": (6, 0.17), "test": (6, 0.05)}  # surgeries a task, frames


def synthetic_labels(frames: int) -> Labels:
    rng, videos = np.random.default_rng(0), {}
    frequency = {"cvs": np.full(3, 0.2), "triplet": 0.45 / np.arange(1, 101) ** 1.2}
    for place, (task, share) in enumerate(zip(TASKS, SHARES, strict=True)):
        for part, (surgeries, size) in PARTS.items():
            count = max(2, round(frames * share * size / surgeries))
            for name in (f"{task.name}-{part}-{number}" for number in range(surgeries)):
                positives = np.zeros((count, 110), bool)
                if task.kind == "one-of":
                    positives[np.arange(count), np.arange(count) * 7 // count] = True
                else:
                    drawn = rng.random((count, len(task.columns)))
                    positives[:, task.columns] = drawn < frequency[task.name]
                observed = np.tile(np.arange(3) == place, (count, 1))
                rows = LabelledFrames(
                    "synthetic", name, np.arange(count), positives, observed, part
                )
                videos[name] = rows
    names = tuple(f"label {number}" for number in range(110))
    return Labels(TASKS, names, names, videos)


def fill(cache: Cache, labels: Labels) -> None:
    rng = np.random.default_rng(1)

    def normal(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    meanings, common, scales = normal(110, WIDTH), normal(WIDTH), np.exp(0.5 * normal(WIDTH))
    looks = 0.1 * (0.3 * meanings + normal(110, WIDTH))
    cache.create()
    features = cache.set_for("features", "clip", {"synthetic": True})
    for video, rows in labels.videos.items():
        noise = normal(len(rows.numbers), WIDTH) + 0.3 * normal(WIDTH)
        cache.index.put(video, {"content": digest(video), "key": digest(video)})
        with features.write(digest(video), video, {}) as draft:
            values = 0.6 * common + 0.15 * scales * (noise + rows.positives @ looks)
            draft.append(features=values, index=rows.numbers, times=np.float64(rows.numbers))
    cache.name(features, "clip", "labelled")
    texts = cache.set_for("texts", "clip", {"synthetic": True})
    with texts.write("0", "texts", {"texts": [digest(text) for text in labels.prompts]}) as draft:
        draft.append(features=0.4 * normal(WIDTH) + 0.2 * meanings)
    cache.name(texts, "clip")


class PlainGcn(nn.Module):
    def __init__(self, prompts: torch.Tensor) -> None:
        super().__init__()
        self.prompts, self.graph = nn.Buffer(prompts), nn.Buffer(label_graph(prompts))
        shapes = [(WIDTH, 2 * WIDTH), (2 * WIDTH, 2 * WIDTH), (2 * WIDTH, WIDTH)]
        self.weights = nn.ParameterList((2 * torch.rand(a, b) - 1) / b**0.5 for a, b in shapes)
        self.gate = nn.Parameter(torch.tensor(0.9))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        hidden = functional.leaky_relu(self.graph @ self.prompts @ self.weights[0], 0.2)
        hidden = functional.leaky_relu(self.graph @ hidden @ self.weights[1], 0.2)
        labels = (
            self.gate * (self.graph @ hidden @ self.weights[2]) + (1 - self.gate) * self.prompts
        )
        return 10 * functional.normalize(features) @ functional.normalize(labels).T


def plain(cache: Cache, labels: Labels, epochs: int, device: str = "cpu") -> float:
    """The best validation mAP of the live or the averaged model."""

    def part(name: str) -> list[torch.Tensor]:
        videos = [video for video, rows in labels.videos.items() if rows.part == name]
        arrays = [(stored[video], labels.videos[video].positives) for video in videos]
        joined = map(np.concatenate, zip(*arrays, strict=True))
        return [torch.from_numpy(array) for array in joined]

    torch.manual_seed(0)
    stored = cache.features("clip")
    model = PlainGcn(torch.from_numpy(cache.texts("clip", labels.prompts))).to(device)
    average, best, (val, truth) = copy.deepcopy(model), 0.0, part("val")
    groups = [{"params": model.weights, "weight_decay": 1e-4}, {"params": [model.gate]}]
    optimiser = torch.optim.Adam(groups, 1e-5)
    frames = torch.utils.data.TensorDataset(*part("train"))
    for _ in range(epochs):
        for features, positive in torch.utils.data.DataLoader(frames, 128, shuffle=True):
            logits, positive = model(features.to(device)), positive.to(device)
            p, q = logits.sigmoid(), (logits - 1).sigmoid()
            loss = torch.where(positive, -((1 - q) ** 2) * q.log(), (1.5 - p) * p**2).sum()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            with torch.no_grad():
                for slow, live in zip(average.parameters(), model.parameters(), strict=True):
                    slow.lerp_(live, 1 - 0.82 ** (1 / 641))
        with torch.no_grad():
            scores = [own(val.to(device)).numpy(force=True) for own in (model, average)]
        best = max(best, *(pooled_map(truth.numpy(), own, None) for own in scores))
    return best


def ours(root: Path, labels: Labels, **recipe: object) -> float:
    curves = fit_workflow(root, labels, "clip", "gcn", Settings(gcn=recipe)).curves
    return max(curves["map"] + curves.get("averaged_map", []))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=160_000, help="to train on")
    parser.add_argument("--full", metavar="DEVICE")
    parser.add_argument("--defaults-in", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    labels = synthetic_labels(options.frames)
    if options.defaults_in:
        (options.defaults_in / "map.txt").write_text(str(ours(options.defaults_in, labels)))
        return
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        fill(cache := Cache(root / "cache"), labels)
        own = [sys.executable, __file__, "--frames", options.frames, "--defaults-in", root]
        default_seconds, megabytes = measure(*own)
        default_map = float((root / "map.txt").read_text())
        if options.full:
            best = plain(cache, labels, PAPER_EPOCHS, options.full)
            print(f"Validation mAP: the paper's recipe {best:.3f}, our defaults {default_map:.3f}")
            return
        torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # its imports are nobody's time
        paper = partial(ours, root, labels, recipe="paper", epochs=1)
        rows = {}
        for title, train in {
            "plain loop, paper's recipe": partial(plain, cache, labels, 1),
            "surg, paper's recipe": paper,
            "the same in float32": partial(paper, precision="float32"),
        }.items():
            start = time.perf_counter()
            best = train()
            rows[title] = (time.perf_counter() - start) * PAPER_EPOCHS, best
    print(f"{cpu_model()}, {torch.get_num_threads()} threads, {options.frames:,} synthetic frames")
    print(f"{'':32}{'seconds':>9}{'speed-up':>10}{'val mAP':>9}")
    baseline = next(iter(rows.values()))[0]
    for title, (seconds, best) in {
        **rows,
        "surg, defaults": (default_seconds, default_map),
    }.items():
        print(f"{title:32}{seconds:9.1f}{baseline / seconds:9.1f}x{best:9.3f}")
    print(f"The defaults ran as a whole process, imports included, within {megabytes:,.0f} MB.")
    print("The paper's recipe ran one epoch: times are scaled to 15, mAP is not.")


if __name__ == "__main__":
    main()
