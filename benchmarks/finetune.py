"""Fine-tuning CLIP with the label graph: does the loss fall, and how fast is a step?

    python benchmarks/finetune.py loss --study DIR [--last-blocks N] [--steps N] [--batch-size N]
    python benchmarks/finetune.py speed --device cuda

`loss` trains the real ViT-L/14 with the study's recipe for some steps on its training frames, and
scores one batch of validation frames before and after. It caches the frames, and saves no run.

`speed` times steps of `surg finetune`, streamed from a cache of generated frames, beside a plain
PyTorch loop with one batch on the device. The weights are random and nothing is downloaded.
"""

import argparse
import copy
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import open_clip
import torch
from common import cpu_model
from streaming import SURGERY, generated

from surg.device import resolve_device
from surg.errors import raise_errors
from surg.extract.encoders import find_encoder
from surg.extract.encoders.clip import Clip
from surg.extract.encoders.network import Prepare
from surg.extract.features import cache_frames
from surg.heads.contract import Hardware, Job, Storage
from surg.heads.end_to_end.clip import ClipClassifier, starting_clip
from surg.heads.inputs import Inputs
from surg.heads.registry import HEADS, LOSSES
from surg.heads.workflow.frames import FrameTable
from surg.heads.workflow.graph import cosine_vectors
from surg.heads.workflow.learn import PAPER_DECAY, FrameTrainer, weight_groups
from surg.heads.workflow.losses import hill
from surg.loop import fit
from surg.runs.run import Model
from surg.study.model import Fold, Labels, Study, Task
from surg.study.settings import Settings
from surg.study.settings.encoders import NORMALISATIONS, Normalisation
from surg.study.workflow.splits import workflow_folds
from surg.study.workflow.vocabulary import shipped
from surg.train.request import Request
from surg.workspace import load_study


def job_for(study, cache, fold, options, encoder=None) -> Job:
    """What `surg finetune` would make of these options. It saves nothing."""
    model = Model("workflow", "finetuned", "paper", "clip", loss="hill", labels="partial")
    recipe = Request(options=vars(options)).amended(study.settings.finetune)
    videos, reads = list(study.labels.videos), HEADS["finetuned"].reads
    inputs = Inputs(cache, videos, reads, labels=study.labels, encoder=encoder)
    storage = Storage(study.runs_dir, "benchmark", study.runs_dir, {})
    return Job(
        model, fold, study.settings.seed, recipe, inputs, FrameTable(study.labels),
        Hardware(options.device), LOSSES["hill"], (), storage,
    )  # fmt: skip


def trainer_for(job: Job, clip: Clip) -> FrameTrainer:
    torch.manual_seed(job.seed)
    return FrameTrainer(job, ClipClassifier(clip, job.inputs.wording, job.recipe.scale, job.recipe))


def some_steps(trainer: FrameTrainer, steps: int, rng: np.random.Generator):
    """The trainer's training, in which each step is an epoch with no validation and no files."""
    rows, size = trainer.job.rows["train"], trainer.job.recipe.batch_size
    drawn = np.resize(rng.permutation(rows), (steps, 1, size))
    return replace(
        trainer.training(), epochs=steps, batches=lambda step: drawn[step], folder=None,
        validate=lambda step: {},
    )  # fmt: skip


def loss(options) -> None:
    raise_errors(cache_frames(options.study).problems)
    study, cache = load_study(options.study)
    encoder = find_encoder("clip", options.weights, study)
    job = job_for(study, cache, workflow_folds(study)[1][0], options, encoder)
    trainer, rng = trainer_for(job, starting_clip(job)), np.random.default_rng(0)
    fixed = rng.permutation(job.rows["val"])[: options.fixed]
    training, network = some_steps(trainer, options.steps, rng), trainer.network

    def fixed_loss() -> float:
        with torch.no_grad(), trainer.engine.autocast():
            return training.loss(network.eval(), training.load(fixed, 0), 0).item() / len(fixed)

    sizes = [(weight.numel(), weight.requires_grad) for weight in network.parameters()]
    print(
        f"{options.weights or 'ViT-L/14'}: training {sum(n for n, live in sizes if live):,} of "
        f"{sum(n for n, _ in sizes):,} weights, {options.steps} steps of {options.batch_size} "
        f"frames at {job.recipe.learning_rate:g}, {trainer.engine.dtype}"
    )
    print(f"Hill loss a frame on {len(fixed)} validation frames, before: {fixed_loss():.3f}")
    curve = fit(training, trainer.engine).history.curves["train_loss"]
    print("On each step's training frames:", " ".join(f"{value:.3f}" for value in curve))
    print(f"On the same validation frames, after: {fixed_loss():.3f}")


def speed(options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        blank, cache = generated(Path(folder), SURGERY)
        prompts = tuple(prompt for task in shipped().values() for prompt in task.prompts)
        rng = np.random.default_rng(0)
        positives = rng.random((SURGERY, len(prompts))) < 0.02
        videos = {name: replace(own, positives=positives) for name, own in blank.videos.items()}
        labels = Labels((Task("any", "several-of", range(len(prompts))),), prompts, prompts, videos)
        study = Study(Path(folder), Settings(), "workflow", {}, labels=labels)
        job = job_for(study, cache, Fold(1, tuple(videos), (), ()), options)
        model = open_clip.create_model(options.architecture, pretrained_text=False)
        model.token_embedding.requires_grad_(False)
        prepare = Prepare(Normalisation(**NORMALISATIONS["clip"]), model.visual.image_size)
        trainer = trainer_for(job, Clip(model, prepare, {}, options.architecture))
        training, engine = some_steps(trainer, 1 + options.steps, rng), trainer.engine
        batches = [training.batches(step)[0] for step in range(1 + options.steps)]
        print(
            f"Random {options.architecture}, {options.steps} steps of {options.batch_size} frames "
            f"in passes of {engine.micro_batch}, {engine.dtype}"
        )
        plain = plain_loop(trainer, batches[0], options.steps)
        # The first epoch warms up. Each ends by validating the live and the averaged weights.
        times = []
        timed = replace(
            training, epochs=2, batches=lambda _: batches[1:],
            validate=lambda _: times.append(now(engine.device)) or {},
        )  # fmt: skip
        fit(timed, engine)
    for title, seconds in {"surg": times[2] - times[1], "plain PyTorch": plain}.items():
        print(f"{title:16}{options.steps * options.batch_size / seconds:10,.1f} frames a second")


def plain_loop(trainer: FrameTrainer, rows: np.ndarray, steps: int) -> float:
    """The same model, precision, passes, loss and averaging, through the libraries' usual calls."""
    engine, recipe, network = trainer.engine, trainer.job.recipe, copy.deepcopy(trainer.network)
    model, size = network.train().model, engine.micro_batch
    positive = trainer.job.truth.positive
    parts = [rows[at : at + size] for at in range(0, len(rows), size)]
    passes = [(trainer.upload(trainer.frames(p)), trainer.targets(positive, p, 0)) for p in parts]
    optimiser = torch.optim.Adam(weight_groups(network, recipe.weight_decay), recipe.learning_rate)
    scaler = torch.amp.GradScaler(engine.device.type, enabled=engine.dtype == torch.float16)
    average = torch.optim.swa_utils.AveragedModel(
        network, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(PAPER_DECAY)
    )
    for _ in range(2):  # the first round warms up
        start = now(engine.device)
        for _ in range(steps):
            for frames, targets in passes:
                with engine.autocast():
                    images = model.encode_image(network.prepare(frames), normalize=True)
                    texts = network.gcn(model.encode_text(network.tokens))
                    logits = images @ cosine_vectors(texts, recipe.scale).T
                scaler.scale(hill(logits.float(), targets)).backward()
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
            average.update_parameters(network)
    return now(engine.device) - start


def now(device: torch.device) -> float:
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    modes = parser.add_subparsers(required=True)
    real, random = modes.add_parser("loss"), modes.add_parser("speed")
    for mode, run, batch_size in ((real, loss, 8), (random, speed, 128)):
        mode.add_argument("--steps", type=int, default=10)
        mode.add_argument("--batch-size", type=int, default=batch_size)
        mode.add_argument("--micro-batch", type=int)
        mode.add_argument("--device", default="auto")
        mode.set_defaults(run=run)
    real.add_argument("--study", type=Path, required=True)
    real.add_argument("--weights", help="another CLIP")
    real.add_argument("--last-blocks", type=int, help="default: both towers whole")
    real.add_argument("--fixed", type=int, default=16, help="validation frames to score")
    random.add_argument("--architecture", default="ViT-L-14-quickgelu", help="open_clip's name")
    options = parser.parse_args()
    options.device = resolve_device(options.device)
    print(torch.cuda.get_device_name() if options.device == "cuda" else cpu_model())
    options.run(options)


if __name__ == "__main__":
    main()
