"""`extract`, killed at random moments, ends as if it had been left alone."""

import os
import time

import numpy as np
from support.studies import assert_same, cached_features, extract, write_videos

import surg


def written(study):
    return sum(len(folders) + len(files) for _, folders, files in os.walk(study / "cache"))


def test_killed_commands_lose_nothing_and_leave_nothing(tmp_path, forkserver):
    calm, killed = write_videos(tmp_path / "calm", 6), write_videos(tmp_path / "killed", 6)
    extract(calm)
    rng = np.random.default_rng(0)
    kills = 0
    for _ in range(8):
        # Moments are counted in files written, so they fall within the work on any machine.
        moment = written(killed) + rng.integers(1, 40)
        command = forkserver.Process(target=extract, args=[killed])
        command.start()
        while command.is_alive() and written(killed) < moment:
            time.sleep(0.002)
        kills += command.is_alive()
        command.kill()
        command.join()
    assert kills >= 3
    extract(killed)
    assert_same(cached_features(killed), cached_features(calm))
    assert surg.verify_cache(killed / "cache").problems == []
    assert list(killed.rglob(".partial*")) == []
