"""Five folds of the `paper` head on 214 synthetic clips: a plain loop beside surg's trainer.

    python benchmarks/paper_head.py [--epochs 200] [--tokens 8] [--width 768]

Both run the same recipe in float32, on as many threads as torch is given. Time grows in
proportion to the epochs; the default is short so that the plain loop ends within a minute.
"""

import argparse
import time
from types import SimpleNamespace

import numpy as np
import torch
from common import cpu_model
from plain_paper_head import PlainHead, plain_inputs, train_plainly

from surg.heads.contract import Job, Lesson
from surg.heads.skill.paper.trainer import fit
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

    return SimpleNamespace(
        ratings=SimpleNamespace(scale=(1, 5)),
        ids=range(clips),
        targets=targets.clip(1, 5),
        tokens=features(tokens, width),
        comments=list(features(2, TEXT_WIDTH)),
        mean=lambda rows: targets.clip(1, 5)[rows].mean(axis=0),
    )


def plain(examples, setting, jobs, recipe):
    inputs, curves = plain_inputs(examples, setting), []
    for job in jobs:
        torch.manual_seed(job.fold)
        text_width = TEXT_WIDTH if setting == "comments" else None
        model = PlainHead(examples.tokens.shape[2], text_width, examples.mean(job.train), recipe)
        curves.append(train_plainly(model, inputs, examples.targets, job, recipe))
    return curves


def ours(examples, setting, jobs, recipe):
    lesson = Lesson(examples, setting, recipe.model_dump(), "cpu")
    return [fitted.curves for fitted in fit(lesson, jobs)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--clips", type=int, default=214)
    parser.add_argument("--tokens", type=int, default=16)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter

    examples = synthetic_examples(args.clips, args.tokens, args.width)
    rest = np.arange(args.clips // 10, args.clips)
    parts = np.array_split(rest, 5)
    jobs = [Job(k, 0, np.setdiff1d(rest, val), val) for k, val in enumerate(parts, 1)]
    print(f"{cpu_model()}, {torch.get_num_threads()} threads; {vars(args)}\n")
    print("| Setting | Trainer | Seconds | Speed-up | Target | Last loss | Best validation MAE |")
    print("|---|---|---|---|---|---|---|")
    for setting, target in TARGETS.items():
        seconds = {}
        for name, train in {"plain loop": plain, "surg": ours}.items():
            train(examples, setting, jobs[:1], PaperRecipe(epochs=1))  # imports and warm-up
            start = clock()
            curves = train(examples, setting, jobs, PaperRecipe(epochs=args.epochs))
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
