"""`surg demo`: draws a small synthetic study and runs all of it."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from surg.commands.demo.skill import draw_skill_study
from surg.commands.evaluate import Evaluation
from surg.commands.run import run_study
from surg.commands.trainees import Trainees, list_trainees
from surg.device import resolve_device
from surg.errors import Problem, Result, SurgError
from surg.files import PARTIAL, new_file
from surg.progress import log

NOTE = "SYNTHETIC.txt"  # also tells a demo's folder from anyone else's
UNFINISHED = "It is not yet fully drawn: run that command again.\n"
PLANTED = (
    "This study is synthetic and its signal is planted.\n"
    "The results show that surg works, not how well it will do on real videos."
)


@dataclass(frozen=True)
class Demo(Result):
    folder: Path
    evaluation: Evaluation
    next_steps: Sequence[str]
    trainees: Trainees | None = None

    @property
    def problems(self) -> Sequence[Problem]:
        return self.evaluation.problems

    def to_json(self) -> list[dict[str, Any]]:
        return self.evaluation.to_json()

    def text(self) -> str:
        folder = self.folder.resolve()
        results = [replace(self.evaluation, written=(), next_step="").text()]
        places = [f"The report is {folder / 'report.html'}"]
        if self.trainees:
            results.append(self.trainees.overview())
            places.append(f"The class list is {folder / 'class-list.html'}, and .xlsx beside it")
            places.append(f"Each trainee's page is in {folder / 'feedback'}")
        steps = "\n  ".join(["Next:", *self.next_steps])
        return "\n\n".join([*results, PLANTED, "\n".join(places), steps])


def run_demo(
    folder: str | Path = "surg-demo", *, workflow: bool = False, seed: int = 0, device: str = "auto"
) -> Demo:
    """Draw a study in `folder`, which must be new, empty or this very demo's, and run it."""
    if seed < 0:
        raise SurgError(f"--seed must be 0 or more, not {seed}.")
    resolve_device(device)
    folder = Path(folder).expanduser()
    draw_demo(folder, workflow=workflow, seed=seed)
    evaluation = run_study(folder, device=device)
    study = f"--study {_quoted(folder)}"
    steps, trainees = [], None
    if not workflow:
        trainees = list_trainees(folder, pages=folder / "feedback")
        steps.append(f"Rate a video in {_quoted(folder / 'ratings.csv')}, then: surg run {study}")
    unlabelled = sorted(folder.glob("new/*.mp4"))
    if unlabelled:
        video = _quoted(unlabelled[0])
        steps.append(f"surg predict {video} {study}")
        if not workflow:
            steps.append(f"surg keyframes {video} --sheet keyframes.png")
    steps.append("For your own study, put videos/ in a new folder and run `surg init` there.")
    return Demo(folder, evaluation, steps, trainees)


def draw_demo(folder: Path, *, workflow: bool = False, seed: int = 0) -> None:
    """Draw the study unless it is there already: edits to a finished one are kept."""
    command = f"surg demo{' --workflow' if workflow else ''} --seed {seed}"
    finished = f"Everything here is synthetic, drawn by `{command}`.\n"
    note = folder / NOTE
    found = note.read_text(encoding="utf-8", errors="replace") if note.is_file() else None
    if found == finished:
        return
    if found != finished + UNFINISHED and not _is_vacant(folder):
        what = "another demo" if found else "other files"
        taken = f"already holds {what}" if folder.is_dir() else "is a file"
        raise SurgError(
            f"{folder} {taken}, and the demo overwrites nothing. "
            f"Name a new or empty folder: `{command} NEW-FOLDER`."
        )
    log.info("Drawing a synthetic study in %s", folder)
    _write(note, finished + UNFINISHED)
    if workflow:
        from surg.commands.demo.workflow import draw_workflow_study

        draw_workflow_study(folder, seed)
    else:
        draw_skill_study(folder, seed)
    _write(note, finished)


def _is_vacant(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    return all(path.name.startswith((".DS_Store", PARTIAL)) for path in folder.iterdir())


def _write(path: Path, text: str) -> None:
    with new_file(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _quoted(path: Path) -> str:
    return subprocess.list2cmdline([path]) if os.name == "nt" else shlex.quote(str(path))
