"""Synthetic skill studies whose scores follow a planted signal."""

import numpy as np
from support.caches import STILL, fill_cache

DIMENSIONS = ("Handling", "Flow", "Overall")


def write_ratings(folder, scores, trainees=None, comments=None):
    """`scores`, `trainees` and `comments` map video id to a row's cells; NaN is left blank."""
    extras = {name: own for name, own in {"trainee": trainees, "comment": comments}.items() if own}
    lines = [["video", *extras, *DIMENSIONS]]
    for video, row in scores.items():
        cells = ["" if np.isnan(score) else f"{score:.3f}" for score in row]
        lines.append([video, *(own[video] for own in extras.values()), *cells])
    folder.mkdir(exist_ok=True)
    (folder / "ratings.csv").write_text("\n".join(map(",".join, lines)), encoding="utf-8")


def planted_study(folder, signal, seed=0, trainees=12, attempts=3, blank=0.0, named=True):
    """A cache and a sheet. Skill shows in one `signal`; appearance always shows who operates."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(trainees), attempts)
    ids = [f"v{row:03}" for row in range(len(person))]
    skill = 0.6 * rng.normal(size=trainees)[person] + 0.4 * rng.normal(size=len(ids))
    scores = np.clip(3 + skill[:, None] + 0.25 * rng.normal(size=(len(ids), 3)), 1, 5)
    scores[:, 1:][rng.random((len(ids), 2)) < blank] = np.nan

    def shown(name, width):
        noise = 0.3 * rng.normal(size=(len(ids), width))
        return noise + (signal == name) * skill[:, None] * rng.normal(size=width)

    looks = rng.normal(size=(trainees, 32))[person] + shown("appearance", 32)
    tokens = looks[:, None] + 0.3 * rng.normal(size=(len(ids), 8, 32))
    sign = {"quick": -1, "slow": 1}.get(signal, 0)
    durations = 60 * np.exp(0.5 * sign * skill + 0.12 * rng.normal(size=len(ids)))
    comments = {video: f"synthetic comment on {video}" for video in ids if signal == "comments"}
    fill_cache(
        folder,
        dict(zip(ids, tokens, strict=True)),
        durations=dict(zip(ids, durations, strict=True)),
        motion=dict.fromkeys(ids, STILL),
        texts=dict(zip(comments.values(), shown("comments", 24), strict=False)),
    )
    names = {video: f"T{own}" for video, own in zip(ids, person, strict=True) if named}
    write_ratings(folder, dict(zip(ids, scores, strict=True)), names, comments)
    return folder


def exercise(skill, seed, fps=20, size=(96, 72)):
    """Frames of a tool that crosses a textured scene: slower and with more detours if unskilled.

    `skill` runs from 0 to 1. Any `fps` and `size` show the same performance.
    """
    rng = np.random.default_rng(seed)
    seconds, phase = 5 - 3 * skill, rng.uniform(0, 6)
    y, x = np.meshgrid(*((np.arange(side) + 0.5) / side for side in size[::-1]), indexing="ij")
    scene = 120 + 30 * np.sin(19 * x + 7 * y) + 30 * np.sin(23 * y - 5 * x)
    for time in np.arange(0, seconds, 1 / fps):
        across = 0.15 + 0.7 * time / seconds
        down = 0.5 + (0.16 - 0.13 * skill) * np.sin(4 * time + phase)
        tool = np.clip(4 - np.hypot(x - across, y - down) / 0.035, 0, 1)
        grey = scene + tool * (200 + 40 * np.sin(30 * (x - across + y - down)) - scene)
        yield (grey[..., None] * [1, 0.8, 0.7]).astype(np.uint8)


def circuit(seconds, rng, share=1.0, waiting=0, clockwise=True):
    """The cached motion of a tool that goes twice round the picture, or a `share` of that way.

    Its pace wanders. It waits for `waiting` seconds before and after.
    """
    pace = np.repeat(rng.uniform(0.6, 1.4, round(seconds)), 10)
    angle = 4 * np.pi * np.cumsum(pace) / pace.sum()
    angle = angle[angle <= 4 * np.pi * share + 1e-9, None, None]
    y, x = np.mgrid[:8, :8] - 3.5
    tool = np.exp(-((x - 2.5 * np.cos(angle)) ** 2 + (y - 2.5 * np.sin(angle)) ** 2) / 3)
    motion = 0.3 * tool[..., None] * np.stack([-np.sin(angle), np.cos(angle)], axis=-1)
    motion += rng.normal(0, 0.03, motion.shape)
    if not clockwise:
        motion = motion[:, :, ::-1] * [-1, 1]
    motion = np.pad(motion, [(10 * waiting,) * 2, (0, 0), (0, 0), (0, 0)]).astype("f2")
    steps = len(motion)
    return {"motion": motion, "camera": np.zeros((steps, 2)), "view": np.zeros((steps, 32))}
