"""Two one-thread Dask workers against one, and the scheduler's cost per task."""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

from common import SURG, cpu_model, draw_videos, measure
from distributed import LocalCluster


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=16)
    parser.add_argument("--seconds", type=int, default=10)
    args = parser.parse_args()
    print(cpu_model())
    with tempfile.TemporaryDirectory() as scratch:
        study = draw_videos(Path(scratch), args.videos, args.seconds)
        seconds, rates = {}, {}
        for workers in 1, 2:
            shutil.rmtree(study / "cache", ignore_errors=True)
            # Each worker, with its decoder, gets one core: else one worker would borrow the second.
            cores = sorted(os.sched_getaffinity(0))[:workers]
            pinned = ["taskset", "-c", ",".join(map(str, cores)), *SURG]
            seconds[workers], _ = measure(
                *pinned, "extract", "--sampler", "uniform", "--workers", workers, "--study", study
            )
            # Start-up is over once each worker has finished a video.
            done = sorted(entry.stat().st_mtime for entry in study.glob("cache/features/*/v*"))
            rates[workers] = (len(done) - workers) / (done[-1] - done[workers - 1])
            print(f"--workers {workers}: {seconds[workers]:.1f} s, {rates[workers]:.2f} videos/s")
    print(f"ratio {seconds[1] / seconds[2]:.2f} in all, {rates[2] / rates[1]:.2f} after start-up")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        cluster.get_client() as client,
    ):
        start = time.perf_counter()
        client.gather([client.submit(abs, number) for number in range(1000)])
        print(f"{time.perf_counter() - start:.2f} ms for each empty task")


if __name__ == "__main__":
    main()
