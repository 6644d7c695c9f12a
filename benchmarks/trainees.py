"""Time the class list on a synthetic class, half of whose attempts are rated.

python benchmarks/trainees.py [--trainees 20 200]

Each trainee has ten attempts of about a minute.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import cpu_model

import surg
from surg.classlist.gather import gather, measure
from surg.classlist.peers import peers_of
from surg.report.classlist.feedback import FeedbackPages
from surg.report.classlist.overview import class_page
from surg.report.classlist.workbook import save_workbook
from surg.runs.store import RunStore

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.auto import write_ratings
from support.caches import fill_cache

ATTEMPTS = 10


def synthetic_class(folder, trainees, videos=()):
    rng = np.random.default_rng(0)
    names = {f"v{row}": f"Trainee {row // ATTEMPTS}" for row in range(trainees * ATTEMPTS)}
    features, motion, durations, scores = {}, {}, {}, {}
    for row, video in enumerate(names):
        skill = rng.uniform(1, 5)
        steps = round(900 - 100 * skill)
        shapes = {"motion": (8, 8, 2), "camera": (2,), "view": (32,)}
        motion[video] = {n: rng.normal(0, 0.2, (steps, *s)).astype("f2") for n, s in shapes.items()}
        features[video], durations[video] = rng.normal(size=(16, 384)), steps / 10
        scores[video] = np.full(3, skill if row % ATTEMPTS < ATTEMPTS / 2 else np.nan)
    fill_cache(folder, features, durations=durations, motion=motion, videos=videos)
    write_ratings(folder, scores, names)
    (folder / "surg.toml").write_text("[standard]\ntotal = 9")
    surg.train_heads(folder, heads=["auto"], folds=[1])


def timed(what, work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    print(f"  {what}: {time.perf_counter() - start:.3f} s")
    return result


def time_the_parts(folder):
    store = timed("open the study", RunStore, folder)
    measured = timed("measure and score every video", measure, store)
    gather(store, measured)
    class_list, _ = timed("the class list from those", gather, store, measured)
    peers = timed("the class's summaries", peers_of, class_list)
    timed("the class's page", class_page, class_list, peers, "Class")
    timed("the workbook", save_workbook, class_list, peers, folder / "class.xlsx")
    pages = FeedbackPages(class_list, peers, {})
    timed("every trainee's page", lambda: [pages.page(one) for one in class_list.trainees])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trainees", type=int, nargs="+", default=[20, 200])
    print(cpu_model())
    for count in parser.parse_args().trainees:
        with tempfile.TemporaryDirectory() as temporary:
            synthetic_class(Path(temporary), count)
            print(f"{count} trainees, {count * ATTEMPTS:,} videos")
            time_the_parts(Path(temporary))
