"""Kill commands at random moments, and compare what they end with to an undisturbed run.

    python benchmarks/kills.py [--kills 50]

The kills are shared among the victims. The studies are the tests' tiny synthetic ones. Each
command is forked with its libraries imported, so that the kills fall within its work.
"""

import argparse
import logging
import multiprocessing
import random
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from common import cpu_model
from safetensors.numpy import load_file

import surg

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import checkpoints, studies, workflow_heads

# torch imports its compiler with the first optimiser. A name that is missing is passed over.
PRELOADED = ["torch._dynamo", "surg.train.finetune", "surg.heads.end_to_end.clip"]


@dataclass(frozen=True)
class Victim:
    prepare: Callable[[Path], object]
    command: Callable[[Path], object]
    finished: str  # a pattern for what must survive every later kill
    result: Callable[[Path], dict]


def videos(study):
    studies.write_videos(study, 12)


def features(study):
    assert not surg.verify_cache(study / "cache").problems
    return {video: array.tobytes() for video, array in studies.cached_features(study).items()}


def planted(study):
    phases = "[workflow]\nphases_from_cholect50 = true\n[temporal]\nepochs = 4\n"
    workflow_heads.planted_study(study, phases + workflow_heads.QUICK)


def train_heads(study):
    return surg.train_heads(
        study, heads=["linear", "gcn", "temporal-causal"], seeds=2, device="cpu"
    )


def with_clip(study):
    workflow_heads.labelled_study(study, "[finetune]\nbatch_size = 16\nsave_minutes = 0\n")
    checkpoints.clip(study / "clip", image_size=8, patch_size=8, layers=2, width=16)


def finetune(study):
    with workflow_heads.small_frames():
        return surg.finetune(study, weights=study / "clip", epochs=4, device="cpu")


def saved_tensors(study):
    """All that is in runs/: predictions, heads' weights and encoders."""
    return {
        (path.relative_to(study), name): array.tobytes()
        for path in study.glob("runs/**/*.safetensors")
        for name, array in load_file(path).items()
    }


VICTIMS = {
    "extract": Victim(videos, studies.extract, "cache/*/*/v*", features),
    "train-heads": Victim(planted, train_heads, "runs/*/fold-*", saved_tensors),
    "finetune": Victim(with_clip, finetune, "runs/*/fold-*", saved_tensors),
}


def work(name, study):
    logging.disable()
    result = VICTIMS[name].command(study)
    assert not studies.errors(result), result.problems


def survives(name, study, seconds=None):
    """Run the command, and kill it if it has not ended after `seconds`."""
    process = multiprocessing.Process(target=work, args=[name, study])
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL), f"{name} failed"
    return process.exitcode == 0


def torment(name, kills, scratch, rng):
    victim, fresh, study = VICTIMS[name], scratch / "fresh", scratch / "study"
    victim.prepare(study)
    shutil.copytree(study, fresh)
    assert survives(name, study)
    expected = victim.result(study)
    assert expected
    seconds, left, endings = None, kills, 0
    while left:
        shutil.rmtree(study)
        shutil.copytree(fresh, study)
        if seconds is None:  # a second calm run, which times the work and must already agree
            start = time.perf_counter()
            assert survives(name, study)
            seconds = time.perf_counter() - start
        else:
            finished = set()
            while not survives(name, study, rng.uniform(0, seconds * 0.8) if left else None):
                left -= 1
                before, finished = finished, set(study.glob(victim.finished))
                assert before <= finished, "finished work was lost"
            endings += 1
        assert victim.result(study) == expected
        assert not (drafts := list(study.rglob(".partial*"))), drafts
    print(f"{name}: {kills} kills over {endings} runs, all ending bit for bit the same", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    kills = parser.parse_args().kills
    multiprocessing.set_start_method("forkserver")
    multiprocessing.set_forkserver_preload(PRELOADED)
    print(cpu_model())
    for number, name in enumerate(VICTIMS):
        with tempfile.TemporaryDirectory() as scratch:
            share = len(range(number, kills, len(VICTIMS)))
            torment(name, share, Path(scratch), random.Random(number))


if __name__ == "__main__":
    main()
