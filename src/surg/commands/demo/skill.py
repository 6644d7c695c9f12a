"""A synthetic skill study: an instrument traces a line, shaking and straying as skill falls."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from surg.commands.demo.film import save_video
from surg.files import new_file
from surg.progress import progress
from surg.study.tables import write_csv

TRAINEES = 10
ATTEMPTS = 3  # that are rated, a week apart. One more is left for the model to score
FIRST_DAY = date(2025, 1, 13)
GIVES_UP = "T01"  # in the last week. The sheet does not say so
GAVE_UP = "T02"  # once, in the second week, as the sheet says
RATERS = {"Synthetic rater A": 0.15, "Synthetic rater B": -0.15}  # how lenient each is
DIMENSIONS = (
    "Respect for Tissue",
    "Time & Motion",
    "Instrument Handling",
    "Flow of Operation",
    "Knowledge of Instruments",
    "Overall Score",
)
REMARKS = (  # for scores from 1 to 5
    ("Heavy tremor throughout.", "Lost the line again and again.", "Little control of the tip."),
    ("Unsteady hand.", "Several needless detours.", "Often strayed and had to come back."),
    ("Some tremor.", "Strayed at times but recovered.", "Adequate, with wasted movement."),
    ("Mostly steady.", "Good economy of movement.", "Kept close to the line."),
    ("Very steady hand.", "Direct and fluent.", "Precise from start to finish."),
)
NEW_VIDEO = Path("new/new-trainee.mp4")  # not rated: something for `surg predict`
SETTINGS = """\
note = "A synthetic study, drawn by `surg demo`. Its signal is planted, and its raters made up."

[standard]
total = 20  # of 30

[split]
name = "louo"  # test on each trainee in turn

[paper]
epochs = 60  # the paper's 200 take longer, and a planted signal does not need them
"""

FPS = 10
WIDTH, HEIGHT = 320, 240
OVERSAMPLE = 2  # drawn larger and then reduced, for smooth lines
POINTS = 12  # of the trail, a frame


def draw_skill_study(folder: Path, seed: int) -> None:
    random = np.random.default_rng(seed)
    rows: list[list[object]] = []
    with progress("Drawing", TRAINEES, "trainee") as advance:
        for number, level in enumerate(random.permutation(np.linspace(1.6, 4.4, TRAINEES)), 1):
            rows += _draw_attempts(folder / "videos", f"T{number:02}", level, random)
            advance(1)
    save_video(folder / NEW_VIDEO, _film(4, Bench.of_someone(random), random), FPS)
    header = ["video", "trainee", "attempt", "date", "finished", "rater", *DIMENSIONS, "comment"]
    write_csv(folder / "ratings.csv", header, rows)
    with new_file(folder / "surg.toml") as draft:
        draft.write_text(SETTINGS, encoding="utf-8")


def _draw_attempts(
    folder: Path, trainee: str, level: float, random: np.random.Generator
) -> Iterator[list[object]]:
    """Save one trainee's videos, and give their rows of the sheet."""
    bench = Bench.of_someone(random)
    unrated: list[object] = [None] * (len(DIMENSIONS) + 2)
    for week in range(1, ATTEMPTS + 2):
        # Everyone improves with practice.
        skill = np.clip(level + 0.5 * (min(week, ATTEMPTS) - 2) + random.normal(0, 0.15), 1, 5)
        video, day = f"{trainee}-week{week}", FIRST_DAY + timedelta(weeks=week - 1)
        if (trainee, week) == (GAVE_UP, 2):
            save_video(folder / f"{video}-first.mp4", _cut_short(_film(skill, bench, random)), FPS)
            yield [
                f"{video}-first",
                trainee,
                week,
                day,
                "no",
                *unrated[1:],
                "Stopped, and began again.",
            ]
        film = _film(skill, bench, random)
        is_cut = (trainee, week) == (GIVES_UP, ATTEMPTS + 1)
        save_video(folder / f"{video}.mp4", _cut_short(film) if is_cut else film, FPS)
        for cells in _ratings(skill, random) if week <= ATTEMPTS else [unrated]:
            yield [video, trainee, week, day, None, *cells]


def _cut_short(film: Iterable[Image.Image]) -> list[Image.Image]:
    frames = list(film)
    return frames[: len(frames) // 3]


@dataclass(frozen=True)
class Bench:
    """What tells one trainee's videos from another's, and says nothing of skill."""

    colour: tuple[int, ...]
    shift: np.ndarray  # of the pad, in pixels
    pace: float

    @classmethod
    def of_someone(cls, random: np.random.Generator) -> Bench:
        colour = np.array([228, 160, 146]) + random.integers(-10, 11, 3)
        return cls(tuple(colour.tolist()), random.uniform(-8, 8, 2), random.uniform(0.85, 1.15))

    def line(self, along: np.ndarray) -> np.ndarray:
        """Points on the line to follow; `along` runs from 0 to 1."""
        across = 22 * np.sin(2 * np.pi * along)
        return np.stack([55 + 210 * along, HEIGHT / 2 + across], axis=1) + self.shift


def _ratings(skill: float, random: np.random.Generator) -> Iterator[list[object]]:
    traits = skill + random.normal(0, 0.2, len(DIMENSIONS))
    for rater, leniency in RATERS.items():
        seen = traits + leniency + random.normal(0, 0.35, len(DIMENSIONS))
        scores = seen.round().clip(1, 5).astype(int)
        mood = int(np.clip(np.round(seen.mean() + random.normal(0, 0.6)), 1, 5))
        yield [rater, *scores.tolist(), random.choice(REMARKS[mood - 1])]


def _path(skill: float, bench: Bench, random: np.random.Generator) -> np.ndarray:
    """Where the tip is, `POINTS` times a frame."""
    clumsy = (5 - skill) / 4
    count = POINTS * round((47 + 12 * clumsy) * bench.pace)
    time = np.linspace(0, 1, count)
    # One rest, through which CA-Frame should pick nothing.
    rest = random.uniform(0.2, 0.6)
    moving = (time < rest) | (time > rest + 0.1 + 0.15 * clumsy)
    effort = np.cumsum(moving) / moving.sum()

    path = bench.line(effort)
    detours = int(6 * clumsy + random.random())
    middles = (np.arange(detours) + random.uniform(0.3, 0.7, detours)) / max(detours, 1)
    for middle in middles:
        turn = np.pi * np.clip((effort - middle) / 0.07, -1, 1)
        reach = random.uniform(10, 16) + 16 * clumsy
        side = random.choice([-1, 1])
        path += reach * np.stack([-0.7 * np.sin(turn), side * (1 + np.cos(turn))], axis=1)
    cycles, phases = random.uniform(12, 45, (2, 6)), random.uniform(0, 2 * np.pi, (2, 6))
    tremor = np.sin(2 * np.pi * cycles * effort[:, None, None] + phases).sum(axis=2)
    return path + (0.1 + 2.6 * clumsy) * tremor


def _film(skill: float, bench: Bench, random: np.random.Generator) -> Iterator[Image.Image]:
    def pixels(points: object) -> list[float]:
        return (OVERSAMPLE * np.ravel(np.asarray(points))).tolist()

    scene = Image.new("RGB", (OVERSAMPLE * WIDTH, OVERSAMPLE * HEIGHT), (38, 96, 104))
    pen = ImageDraw.Draw(scene)
    corners = np.array([[22, 24], [WIDTH - 22, HEIGHT - 24]]) + bench.shift
    pen.rounded_rectangle(pixels(corners), 18 * OVERSAMPLE, bench.colour)
    for dot in bench.line(np.linspace(0, 1, 15)):
        pen.circle(pixels(dot), 2 * OVERSAMPLE, (176, 84, 84))
    pen.text((6 * OVERSAMPLE, 2 * OVERSAMPLE), "SYNTHETIC", "white", font_size=11 * OVERSAMPLE)

    path = _path(skill, bench, random)
    for end in range(1, len(path), POINTS):
        stroke = path[max(0, end - POINTS) : end + 1]
        pen.line(pixels(stroke), (40, 30, 110), 3 * OVERSAMPLE, joint="curve")
        frame = scene.copy()
        tool = ImageDraw.Draw(frame)
        # The instrument pivots about a port below the picture.
        tip, port = path[end], np.array([0.8 * WIDTH, 1.6 * HEIGHT])
        axis = (port - tip) / np.linalg.norm(port - tip)
        side, hinge = np.array([-axis[1], axis[0]]), tip + 36 * axis
        tool.line(pixels([hinge, port]), (48, 50, 56), 13 * OVERSAMPLE)
        tool.line(pixels([hinge + 3 * side, port + 3 * side]), (130, 134, 142), 2 * OVERSAMPLE)
        gape = 9 + 9 * np.sin(tip[0] / 4)
        for outwards in (side, -side):
            jaw = [hinge, hinge + 7 * outwards, tip + (gape + 3) * outwards, tip + gape * outwards]
            tool.polygon(pixels(jaw), (216, 220, 226), (90, 92, 98), OVERSAMPLE)
        tool.circle(pixels(hinge), 7 * OVERSAMPLE, (170, 174, 182), (90, 92, 98), OVERSAMPLE)
        yield frame.reduce(OVERSAMPLE)
