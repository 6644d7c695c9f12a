"""Time `surg review`: its pages on a large synthetic class, and a clip's first picture in Chromium.

python benchmarks/review.py [--trainees 200] [--clip FILE] [--keep DIR]

Without --clip it draws a minute of 640 x 480 MPEG-4 in AVI, which is JIGSAWS' format.
--keep holds the synthetic class for the next time, and --trainees 0 does without it.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from common import cpu_model
from playwright.sync_api import sync_playwright
from trainees import ATTEMPTS, synthetic_class  # which puts the tests' helpers on the path

# isort: split
from support.browser import QUIET
from support.sheets import touch_videos
from support.videos import ffmpeg

from surg.review.opened import code_of
from surg.video import Video

REPEATS = 5


@contextmanager
def served(folder):
    command = [sys.executable, "-m", "surg", "review", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def show(what, seconds):
    print(f"  {what}: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")


def time_pages(playwright, folder, trainees):
    if not (folder / "runs").exists():
        names = [f"v{row}" for row in range(trainees * ATTEMPTS)]
        touch_videos(folder, *names)
        videos = [Video(name, (folder / f"videos/{name}.mp4",)) for name in names]
        synthetic_class(folder, trainees, videos)
    (folder / "surg-review.csv").unlink(missing_ok=True)
    print(f"{trainees} trainees, {trainees * ATTEMPTS:,} videos")
    with served(folder) as address:
        client, started = playwright.request.new_context(base_url=address), time.perf_counter()

        def timed(page, data=None):
            start = time.perf_counter()
            response = client.post(page, data=data) if data else client.get(page, timeout=0)
            assert response.ok, response.text()
            return time.perf_counter() - start

        def settle():
            while client.get("status").json()["updating"]:
                time.sleep(0.2)

        timed("who", {"rater": "A"})
        timed("./")
        print(f"  the first page after the start: {time.perf_counter() - started:.1f} s")
        show("the class, while the videos are measured", [timed("./") for _ in range(REPEATS)])
        settle()
        print(f"  until all are measured and scored: {time.perf_counter() - started:.0f} s")
        trainee = f"trainee?id={code_of('Trainee 7')}"
        timed("seen", {"rater": "A", "trainee": code_of("Trainee 7")})
        pages = {"the class": "./", "a trainee": trainee, "every video": "videos"}
        for what, page in (pages | {"watch and rate": f"rate?id={code_of('v7')}"}).items():
            show(what, [timed(page) for _ in range(REPEATS)])
        saves, following, class_pages = [], [], []
        for row in range(REPEATS):
            video = code_of(f"v{row * ATTEMPTS + 8}")
            page = client.get(f"rate?id={video}").text()
            form = dict(re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', page))
            saves.append(timed("rate", form | {"score": [3, 3, 3]}))
            following.append(timed(f"rate?id={code_of('v9')}"))
            class_pages.append(timed("./"))
            settle()
        show("saving", saves)
        show("the next video, straight after saving", following)
        show("the class, straight after that", class_pages)


def time_playing(playwright, folder, clip):
    """The click is on a video of which no copy has been begun."""
    (folder / "videos").mkdir()
    if not clip:
        clip = folder / "drawn.avi"
        ffmpeg("-f", "lavfi", "-i", "testsrc2=640x480:30:60", "-c:v", "mpeg4", clip)
    for number in range(4):
        shutil.copy(clip, folder / "videos" / f"clip{number}{clip.suffix}")
    (folder / "ratings.csv").write_text("video,Flow\nclip0,3")
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=QUIET.split()
    )
    page, seconds = browser.new_page(), []
    for name in ("clip2", "clip3", "clip0"):
        shutil.rmtree(folder / "cache", ignore_errors=True)
        with served(folder) as address:
            page.request.post(f"{address}who", data={"rater": "A"})
            page.goto(f"{address}videos")
            start = time.perf_counter()
            page.click(f"text={name}")
            page.wait_for_function("() => document.querySelector('video')?.currentTime > 0")
            seconds.append(time.perf_counter() - start)
            page.goto("about:blank")
    browser.close()
    print(clip.name)
    show("from the first click until it plays", seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trainees", type=int, default=200)
    parser.add_argument("--clip", type=Path)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    print(cpu_model())
    with tempfile.TemporaryDirectory() as temporary, sync_playwright() as playwright:
        time_playing(playwright, Path(temporary), arguments.clip)
        if arguments.trainees:
            time_pages(playwright, arguments.keep or Path(temporary, "class"), arguments.trainees)
