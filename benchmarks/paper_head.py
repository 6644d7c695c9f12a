"""Five folds of the `paper` head on 214 synthetic clips: a plain loop beside surg's trainer.

    python benchmarks/paper_head.py [--epochs 200] [--tokens 8] [--width 768]

`--command` instead times both as whole processes, from a cache to saved runs. Both run the
same recipe in float32, on as many threads as torch is given. Time grows in proportion to the
epochs; the default is short so that the plain loop ends within a minute.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from common import SURG, cpu_model, measure
from plain_paper_head import PlainHead, plain_inputs, train_plainly

from surg.cache import Cache
from surg.heads.contract import Hardware, Job
from surg.heads.skill.paper import HEAD
from surg.heads.skill.rated import RatedVideos
from surg.runs.run import Model
from surg.study.model import Fold
from surg.study.settings.skill_heads import PaperRecipe

TEXT_WIDTH = 768
TARGETS = {"video": 5, "comments": 3}


def synthetic_examples(clips, tokens, width):
    """Six scores that follow one skill, which is planted in the features and two comments."""
    random = np.random.default_rng(0)
    skill = random.normal(size=clips)
    targets = (2 * (3 + 0.8 * skill[:, None] + random.normal(0, 0.4, (clips, 6)))).round() / 2

    def features(rows, columns):
        signal = 0.1 * skill[:, None, None] * random.normal(size=columns)
        return (signal + random.normal(size=(clips, rows, columns))).astype(np.float32)

    inputs = SimpleNamespace(tokens=features(tokens, width), comments=list(features(2, TEXT_WIDTH)))
    return inputs, RatedVideos(range(clips), targets.clip(1, 5), (1, 5))


def jobs_for(examples, setting, folds, recipe):
    inputs, truth = examples
    inputs.reads = HEAD.reads_in(setting)
    model = Model("skill", "paper", "video", setting=setting)
    return [Job(model, fold, 0, recipe, inputs, truth, Hardware("cpu")) for fold in folds]


def plain(jobs):
    given, truth, curves = jobs[0].inputs, jobs[0].truth, []
    inputs, text_width = plain_inputs(given), TEXT_WIDTH if "comments" in given.reads else None
    for job in jobs:
        torch.manual_seed(job.fold.number)
        mean = truth.mean(job.rows["train"])
        model = PlainHead(given.tokens.shape[2], text_width, mean, job.recipe)
        curves.append(train_plainly(model, inputs, truth.targets, job, job.recipe))
    return curves


def ours(jobs):
    return [fitted.curves for fitted in HEAD.fit(jobs)]


def write_study(study, examples, epochs):
    inputs, truth = examples
    cache = Cache(study / "cache")
    cache.create()
    features = cache.set_for("features", "synthetic", {"synthetic": True})
    rows = ["video," + ",".join("abcdef")]
    for number, (tokens, scores) in enumerate(zip(inputs.tokens, truth.targets, strict=True)):
        video, steps = f"clip{number}", np.arange(len(tokens))
        cache.index.put(video, {"content": video, "key": video})
        with features.write(video, video, {"duration": 60.0}) as draft:
            draft.append(features=tokens, index=steps, times=np.float64(steps))
        rows.append(",".join([video, *map(str, scores)]))
    cache.name(features, "synthetic", "uniform")
    (study / "ratings.csv").write_text("\n".join(rows))
    (study / "surg.toml").write_text(f"[paper]\nepochs = {epochs}\n")


def compare_commands(examples, args):
    sizes = [f"--{name}={getattr(args, name)}" for name in ("clips", "tokens", "width", "epochs")]
    with tempfile.TemporaryDirectory() as folder:
        write_study(Path(folder), examples, args.epochs)
        options = ["--head", "paper", "--split", "video", "--study", folder]
        ours, _ = measure(*SURG, "train-heads", *options)
    plain, _ = measure(sys.executable, __file__, "--plain-only", *sizes)
    print(f"Whole processes: plain {plain:.1f} s, surg {ours:.1f} s, {plain / ours:.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--clips", type=int, default=214)
    parser.add_argument("--tokens", type=int, default=16)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--command", action="store_true")
    parser.add_argument("--plain-only", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter

    examples = synthetic_examples(args.clips, args.tokens, args.width)
    rest = np.arange(args.clips // 10, args.clips)
    parts = np.array_split(rest, 5)
    folds = [Fold(k, np.setdiff1d(rest, val), val, ()) for k, val in enumerate(parts, 1)]
    print(f"{cpu_model()}, {torch.get_num_threads()} threads; {vars(args)}\n")
    if args.plain_only:
        plain(jobs_for(examples, "video", folds, PaperRecipe(epochs=args.epochs)))
        return
    if args.command:
        compare_commands(examples, args)
        return
    print("| Setting | Trainer | Seconds | Speed-up | Target | Last loss | Best validation MAE |")
    print("|---|---|---|---|---|---|---|")
    for setting, target in TARGETS.items():
        seconds = {}
        for name, train in {"plain loop": plain, "surg": ours}.items():
            train(jobs_for(examples, setting, folds[:1], PaperRecipe(epochs=1)))  # warm-up
            start = clock()
            curves = train(jobs_for(examples, setting, folds, PaperRecipe(epochs=args.epochs)))
            seconds[name] = clock() - start
            loss = np.mean([curve["train_loss"][-1] for curve in curves])
            error = np.mean([min(curve["val_mae"]) for curve in curves])
            ratio = seconds["plain loop"] / seconds[name]
            print(
                f"| {setting} | {name} | {seconds[name]:.1f} | {ratio:.1f}x "
                f"| {f'{target}x' if train is ours else ''} | {loss:.3f} | {error:.3f} |"
            )


if __name__ == "__main__":
    main()
