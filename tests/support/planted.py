"""A synthetic skill study with a planted signal: a sheet and a cache, and no videos."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from support.caches import fill_cache
from support.runs import saved_runs, tensors

from surg.study.model import NO_COMMENT
from surg.workspace import load_study

SMALL = {"width": 16, "regressor_width": 8, "attention_heads": 2, "learning_rate": 0.01}


@dataclass
class Planted:
    folder: Path
    rows: list[dict]  # of the sheet; call `write_sheet` after changing them
    features: dict[str, np.ndarray]

    def write_sheet(self):
        with (self.folder / "ratings.csv").open("w", newline="") as file:
            sheet = csv.DictWriter(file, list(self.rows[0]))
            sheet.writeheader()
            sheet.writerows(self.rows)

    @property
    def targets(self):
        return load_study(self.folder)[0].ratings.targets

    def runs(self, **model):
        runs = saved_runs(self.folder)
        return [run for run in runs if model.items() <= vars(run.model).items()]

    def tensors(self, run, name="predictions"):
        return tensors(self.folder, run, name)


def plant_study(folder, trainees=8, attempts=3, seed=0, comments=True, epochs=2):
    """Skill shows in the features, the duration and the comments. Videos have 0 to 3 comments."""
    random = np.random.default_rng(seed)
    directions = random.normal(size=(2, 12))
    rows, features, durations, texts = [], {}, {}, {NO_COMMENT: random.normal(size=12)}
    for number in range(trainees * attempts):
        trainee, attempt = divmod(number, attempts)
        video, skill = f"v{number:03}", random.uniform(-1.5, 1.5)
        features[video] = skill * directions[0] + random.normal(size=(4, 12))
        durations[video] = 60 * np.exp(-0.3 * skill + random.normal(0, 0.05))
        for rater in range(3):
            row = {"video": video, "trainee": f"T{trainee}", "attempt": attempt + 1}
            scores = (3 + skill + random.normal(0, 0.3, 2)).round().clip(1, 5)
            row |= {"rater": f"R{rater}", "Flow": scores[0], "Handling": scores[1]}
            comment = f"Remark {video}{'abc'[rater]}" if rater < (number + 1) % 4 else ""
            texts[comment] = skill * directions[1] + random.normal(0, 0.5, 12)
            rows.append(row | ({"comment": comment} if comments else {}))
    fill_cache(folder, features, durations=durations, texts=texts if comments else None)
    settings = [f"{key} = {value}" for key, value in (SMALL | {"epochs": epochs}).items()]
    (folder / "surg.toml").write_text("\n".join(["[paper]", *settings, ""]))
    study = Planted(folder, rows, features)
    study.write_sheet()
    return study
