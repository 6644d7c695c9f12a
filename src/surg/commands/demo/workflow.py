"""A small synthetic workflow study: drawn videos of a made-up repair, and their label sheet."""

from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from surg.files import new_file
from surg.study.tables import write_csv

# One frame a second goes through CLIP, so 192 in all. Five test surgeries allow intervals.
PARTS = ["train"] * 5 + ["val"] * 2 + ["test"] * 5
SECONDS, FPS, SIDE = 16, 5, 224
SMOKE_SECONDS = 3
STEPS = ("inspection", "incision", "suturing", "dressing")
TOOLS = ("forceps", "swab", "suction")
NOTICE = "Synthetic: drawn by `surg demo`. It shows how surg works, and nothing about surgery."
SETTINGS = f"""\
note = "{NOTICE}"

[workflow.tasks.step]
kind = "one-of"
labels = {list(STEPS)}

[workflow.tasks.tool]
kind = "several-of"
labels = {list(TOOLS)}

[workflow.prompts.step]
inspection = "a drawing of a plain pink oval."
incision = "a drawing of a pink oval with a dark red cut."
suturing = "a drawing of a pink oval with black stitches."
dressing = "a drawing of a pink oval with a white bandage."

[workflow.prompts.tool]
forceps = "a drawing with grey tweezers."
swab = "a drawing with a yellow ball on a stick."
suction = "a drawing with a blue tube."
"""


def draw_workflow_study(folder: str | Path, seed: int = 0) -> Path:
    """Write the study into `folder`. Returns one more video, which has no labels, to predict on."""
    folder, rng = Path(folder), np.random.default_rng(seed)
    rows = []
    for number, part in enumerate(PARTS, 1):
        name = f"synthetic-{number:02d}"
        for start, end, step, tools in _draw_surgery(folder / "videos" / f"{name}.mp4", rng):
            rows.append([name, start, end, step, "; ".join(tools) or "none", part])
    write_csv(folder / "labels.csv", ["video", "start", "end", "step", "tool", "split"], rows)
    for name, text in {"surg.toml": SETTINGS, "README.txt": NOTICE + "\n"}.items():
        with new_file(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")
    unseen = folder / "new" / "synthetic-new.mp4"
    _draw_surgery(unseen, rng)
    return unseen


def _draw_surgery(path: Path, rng: np.random.Generator) -> list[tuple[int, int, str, list[str]]]:
    """Write one video, and return its ranges: start, end, step and tools."""
    lengths = 2 + rng.multinomial(SECONDS - 2 * len(STEPS), [1 / len(STEPS)] * len(STEPS))
    steps = np.repeat(STEPS, lengths).tolist()
    tools = [[tool for tool in TOOLS if rng.random() < 0.4] for _ in steps]
    # Smoke hides a change of step, so that no model can be right throughout.
    smoke_starts = rng.choice(np.cumsum(lengths)[:-1]) - rng.integers(1, SMOKE_SECONDS)
    smoky = range(smoke_starts, smoke_starts + SMOKE_SECONDS)
    drape = tuple(rng.integers(-20, 20, 3) + np.array([40, 105, 100]))
    skin = tuple(rng.integers(-20, 20, 3) + np.array([225, 160, 150]))
    with new_file(path) as draft, av.open(str(draft), "w") as container:
        stream = container.add_stream("mpeg4", FPS, width=SIDE, height=SIDE, bit_rate=400_000)
        centre = SIDE / 2 + rng.uniform(-10, 10, 2)
        for frame in range(SECONDS * FPS):
            image = Image.new("RGB", (SIDE, SIDE), drape)
            x, y = centre + rng.normal(0, 1.5, 2)
            second, pen = frame // FPS, ImageDraw.Draw(image)
            _draw_wound(pen, x, y, skin, steps[second])
            if second in smoky:
                _draw_smoke(pen, x, y, rng)
            _draw_tools(pen, x, y, tools[second])
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return [(second, second + 1, steps[second], tools[second]) for second in range(SECONDS)]


def _draw_wound(
    pen: ImageDraw.ImageDraw, x: float, y: float, skin: tuple[int, ...], step: str
) -> None:
    pen.ellipse([x - 80, y - 55, x + 80, y + 55], skin)
    if step == "incision":
        pen.ellipse([x - 55, y - 11, x + 55, y + 11], "darkred")
    elif step == "suturing":
        pen.line([x - 55, y, x + 55, y], "darkred", 3)
        for offset in range(-44, 45, 22):
            pen.line([x + offset - 5, y - 16, x + offset + 5, y + 16], "black", 4)
    elif step == "dressing":
        pen.rounded_rectangle([x - 62, y - 26, x + 62, y + 26], 8, "white")


def _draw_smoke(pen: ImageDraw.ImageDraw, x: float, y: float, rng: np.random.Generator) -> None:
    for offset in range(-50, 51, 25):
        grey = int(rng.integers(140, 180))
        pen.circle([x + offset, y + rng.uniform(-6, 6)], rng.uniform(38, 46), (grey,) * 3)


def _draw_tools(pen: ImageDraw.ImageDraw, x: float, y: float, tools: list[str]) -> None:
    if "forceps" in tools:
        pen.line([x - 50, y - 22, 0, 0, x - 28, y - 38], "silver", 7)
    if "swab" in tools:
        pen.line([SIDE, 0, x + 50, y - 45], "saddlebrown", 5)
        pen.circle([x + 50, y - 45], 19, "gold")
    if "suction" in tools:
        pen.line([SIDE, SIDE, x + 35, y + 32], "royalblue", 15)
    pen.text((4, SIDE - 14), "synthetic", "white")
