"""What an educator relies on, with the tested trainee held out: errors, intervals and declining.

    python benchmarks/auto.py STUDY... [--sampler uniform] [--shuffles N] [--copies N]

Each study must be extracted and name its trainees. For each trainee, a model is trained as
`surg train-heads` trains it, without that trainee, and again with their first two attempts. Cuts
are made in the cached series. `--copies` also re-encodes N of the videos with ffmpeg in each of
nine ways, and gives those files to `surg predict`. Several studies are taken for different
exercises, which each other's models should decline. In an MSE, trainees count equally.
"""

import argparse
import subprocess
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
from common import cpu_model

import surg
from surg.heads.catalogue import Catalogue
from surg.heads.contract import Job
from surg.heads.skill import auto, baselines
from surg.heads.skill.auto.blocks import video_blocks
from surg.heads.skill.auto.fitting import given_up
from surg.heads.skill.levels import group_means
from surg.prediction.cached import score_cached
from surg.prediction.scorer import Scorer
from surg.prediction.skill_model import Choice
from surg.runs.run import Model
from surg.runs.store import RunStore
from surg.study.model import Fold
from surg.study.splits.next import GIVEN
from surg.study.tables import write_csv
from surg.train.final import fit_final
from surg.train.skill import skill_material

CUTS = (0.25, 0.5, 0.75)
HARMLESS = 0.25  # points by which a cut may score above the whole video
GRAIN = "noise=alls=6:allf=t"  # as a camera gives, even of a still scene
COPIES = {
    "20 s of waiting before": f"tpad=start_duration=20:start_mode=clone,{GRAIN}:enable='lt(t,20)'",
    "20 s of waiting after": "tpad=stop_duration=20:stop_mode=clone",
    "half the size": "scale=trunc(iw/4)*2:trunc(ih/4)*2",
    "darker": "eq=brightness=-0.12",
    "mirrored": "hflip",
    "double speed": "setpts=PTS/2",
}


class Trial:
    """One study, and models of it that have not seen what they are tested on."""

    def __init__(self, folder, backbone, sampler, scratch):
        self.store, self.features, self.scratch = RunStore(folder), (backbone, sampler), scratch
        self.ratings = self.store.study.ratings
        self.material = skill_material(self.store, *self.features)
        self.ids, self.truth = np.array(self.material.inputs.videos), self.material.truth.targets
        self.trainees = np.array([self.ratings.trainees[video] for video in self.ids])
        self.groups = self.ratings.trainee_numbers(self.ids)
        self.later = np.array([self.ratings.rated_before[video] >= GIVEN for video in self.ids])
        self.seconds = self.material.inputs.declaring(["durations"]).durations
        self.strangers = {name: self.without(self.trainees == name) for name in set(self.trainees)}

    def without(self, hidden):
        """The store and the model of a study that has this cache, no videos, and blank rows."""
        folder = self.scratch / f"study{len(list(self.scratch.iterdir()))}"
        folder.mkdir()
        (folder / "cache").symlink_to(self.store.cache.path)
        rows = []
        for video, scores, is_hidden in zip(self.ids, self.truth, hidden, strict=True):
            cells = ["" if is_hidden or np.isnan(score) else score for score in scores.tolist()]
            place = self.ratings.rated_before[video] + 1
            rows.append([str(video), self.ratings.trainees[video], place, *cells])
        header = ["video", "trainee", "attempt", *self.ratings.dimensions]
        write_csv(folder / "ratings.csv", header, rows)
        (folder / "surg.toml").write_text(f"[ratings]\nscale = {list(self.ratings.scale)}\n")
        store = RunStore(folder)
        material = skill_material(store, *self.features)
        return store, fit_final(store, Catalogue(store.study), auto.HEAD, material)

    def scored(self, known):
        """By row: every video as a stranger's, or the later ones as a known trainee's."""
        results = {}
        for name, stranger in self.strangers.items():
            tested = (self.trainees == name) & (self.later | (not known))
            store, model = self.without(tested) if known else stranger
            found = score_cached(store, Catalogue(store.study), Choice(model), self.ids[tested])
            results |= {row: found[self.ids[row]] for row in np.flatnonzero(tested)}
        return dict(sorted(results.items()))

    def cut_inputs(self, row, seconds, videos):
        ratings = replace(self.ratings, spans={self.ids[row]: (None, seconds)})
        return replace(self.material.inputs.of(videos), ratings=ratings)

    def cut(self, row, seconds):
        store, model = self.strangers[self.trainees[row]]
        scorer = Scorer(model, Catalogue(store.study))
        inputs = self.cut_inputs(row, seconds, [self.ids[row]])
        return scorer.score(inputs, "", scorer.declines(inputs))

    def mse(self, errors):
        rows = np.flatnonzero(np.isfinite(errors))
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        return group_means(errors[rows, None], groups).mean()

    def errors(self, head, split="louo", *, targets=None, inputs=None, unused=()):
        """Each video's mean squared error when it is tested, or NaN. None is declined."""
        targets = self.truth if targets is None else targets
        inputs = (inputs or self.material.inputs).declaring(head.reads_in("video"))
        truth, jobs = replace(self.material.truth, targets=targets), []
        for name in self.strangers:
            tested = (self.trainees == name) & (self.later | (split != "next"))
            fold = Fold(1, self.ids[~tested & ~np.isin(self.ids, unused)], (), self.ids[tested])
            jobs.append(Job(Model("skill", head.name, split), fold, 0, None, inputs, truth))
        errors = np.full(len(targets), np.nan)
        for job, fitted in zip(jobs, head.fit(jobs), strict=True):
            rows = job.rows["test"]
            errors[rows] = np.nanmean((fitted.scores["test"] - targets[rows]) ** 2, axis=1)
        return errors


def show(check, figure):
    print(f"  {check:44} {figure}", flush=True)


def values(video):
    return np.array([score.value for score in video.scores.values()])


def caught(cuts, wholes):
    declined = sum(not cut.scores for cut in cuts)
    pairs = [(cut, whole) for cut, whole in zip(cuts, wholes, strict=True) if cut.scores]
    gains = [(values(cut) - values(whole)).mean() for cut, whole in pairs if whole.scores]
    harmless = sum(gain <= HARMLESS for gain in gains)
    most = f"; the most gained is {max(gains):+.2f}" if gains else ""
    share = (declined + harmless) / len(cuts)
    return f"{share:.0%} of {len(cuts)}: {declined} declined, {harmless} harmless{most}"


def declining(trial, wholes):
    for share in CUTS:
        cuts = [trial.cut(row, share * trial.seconds[row]) for row in wholes]
        show(f"Cut at {share:.0%}", caught(cuts, list(wholes.values())))
    declined = np.array([not video.scores for video in wholes.values()])
    best, rest = np.split(np.argsort(-np.nanmean(trial.truth, axis=1)), [len(declined) // 4])
    show("Whole attempts declined", f"{declined.sum()} of {len(declined)} {trial.ids[declined]}")
    for name, rows in {"the best-rated quarter": best, "the rest": rest}.items():
        show(f"  of {name}", f"{declined[rows].sum()} of {len(rows)}")


def accuracy(trial, name, split, scored, rivals):
    ours = trial.mse(trial.errors(auto.HEAD, split))
    show(f"{name}: MSE, none declined", f"{ours:.2f}")
    for rival in rivals:
        theirs = trial.mse(trial.errors(rival, split))
        show(f"  {rival.name}", f"{theirs:.2f}; auto is {ours / theirs - 1:+.0%}")
    kept = {row: video for row, video in scored.items() if video.scores}
    truth = trial.truth[list(kept)]
    scores = np.array([[*video.scores.values()] for video in kept.values()])
    low, high = scores[..., 1], scores[..., 2]
    show("  scored", f"{len(kept)} of {len(scored)}")
    inside = ((low <= truth) & (truth <= high))[np.isfinite(truth)]
    show("  inside the 80% interval", f"{inside.mean():.0%}, {(high - low).mean():.1f} points wide")
    _, low, high = np.array([video.total for video in kept.values()]).T
    inside = (low <= truth.sum(axis=1)) & (truth.sum(axis=1) <= high)
    show("  totals inside theirs", f"{inside.mean():.0%}, {(high - low).mean():.1f} points wide")


def shuffled_levels(trial, count):
    """Each trainee gets another's mean scores, and keeps their own attempts' differences."""
    rng, levels = np.random.default_rng(1), group_means(trial.truth, trial.groups)
    errors = []
    for _ in range(count):
        targets = trial.truth + (rng.permutation(levels) - levels)[trial.groups]
        errors.append(
            [trial.mse(trial.errors(h, targets=targets)) for h in (auto.HEAD, baselines.MEAN)]
        )
    ours, mean = np.transpose(errors)
    figure = f"{ours.sum() / mean.sum() - 1:+.1%}; the worst is {(ours / mean).max() - 1:+.0%}"
    show(f"Levels shuffled {count} times: against the mean", figure)


def give_ups(trial):
    """Each trainee's first video in turn is cut short, and rated lowest."""
    firsts = np.unique(trial.trainees, return_index=True)[1]
    clean = {row: trial.errors(auto.HEAD, unused=[trial.ids[row]]) for row in firsts}
    for name, ends in {"5 s": np.full(len(trial.ids), 5.0), "half": trial.seconds / 2}.items():
        rises, named = [], 0
        for row in firsts:
            targets, inputs = trial.truth.copy(), trial.cut_inputs(row, ends[row], trial.ids)
            targets[row] = trial.ratings.scale[0]
            errors = trial.errors(auto.HEAD, targets=targets, inputs=inputs)
            rises.append(np.delete(errors, row).sum() / np.delete(clean[row], row).sum() - 1)
            blocks = video_blocks(inputs.declaring(auto.HEAD.reads_in("video")))
            named += given_up(blocks, targets)[row] or not trial.cut(row, ends[row]).scores
        figure = f"{np.mean(rises):+.1%}, at most {max(rises):+.1%}; {named} of {len(firsts)} named"
        show(f"A give-up at {name}: the others' MSE", figure)


def other_exercise(trial, other):
    store, model = next(iter(trial.strangers.values()))
    scorer = Scorer(model, Catalogue(store.study))
    found = [scorer.declines(other.material.inputs.of([video])) for video in other.ids]
    statuses = Counter(why.status if why else "scored" for why in found)
    show(f"The videos of {other.store.study.root.name}", dict(statuses))


def re_encode(path, seconds, folder):
    """The copies of one video, by what was done to them."""
    filters = COPIES | {f"cut at {share:.0%}": f"trim=end={share * seconds}" for share in CUTS}
    files, outputs = {}, []
    for number, (name, change) in enumerate(filters.items()):
        files[name] = folder / f"copy{number}.mp4"
        outputs += ["-an", "-vf", change, "-c:v", "libx264", "-preset", "ultrafast", files[name]]
    subprocess.run(["ffmpeg", "-y", "-v", "error", "-i", path, *outputs], check=True)
    return files


def copies(trial, wholes, count):
    scored = [row for row, video in wholes.items() if video.scores]
    rows = [scored[at] for at in np.linspace(0, len(scored) - 1, count).round().astype(int)]
    results = defaultdict(list)
    for row in rows:
        path = trial.store.study.videos[trial.ids[row]].path
        files = re_encode(path, trial.seconds[row], trial.scratch)
        study = trial.strangers[trial.trainees[row]][0].study.root
        for name, video in zip(files, surg.predict([*files.values()], study).videos, strict=True):
            results[name].append(video)
    originals = [wholes[row] for row in rows]
    for name, videos in results.items():
        if name not in COPIES:
            show(f"Re-encoded, {name}", caught(videos, originals))
            continue
        pairs = [
            (copy, whole) for copy, whole in zip(videos, originals, strict=True) if copy.scores
        ]
        moves = [values(copy) - values(whole) for copy, whole in pairs] or [np.nan]
        declined = f"{count - len(pairs)} of {count} declined"
        show(f"Re-encoded, {name}", f"{np.min(moves):+.2f} to {np.max(moves):+.2f}; {declined}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", type=Path)
    parser.add_argument("--backbone", default="dinov2")
    parser.add_argument("--sampler", default="uniform")
    parser.add_argument("--shuffles", type=int, default=200)
    parser.add_argument("--copies", type=int, default=0)
    arguments = parser.parse_args()
    print(cpu_model())
    with TemporaryDirectory() as scratch:
        features = arguments.backbone, arguments.sampler
        trials = [Trial(own, *features, Path(mkdtemp(dir=scratch))) for own in arguments.studies]
        for trial in trials:
            print(trial.store.study.root.name)
            wholes, mean = trial.scored(known=False), baselines.MEAN
            declining(trial, wholes)
            for other in trials:
                if other is not trial:
                    other_exercise(trial, other)
            accuracy(trial, "New trainee", "louo", wholes, [mean, baselines.DURATION])
            later = trial.scored(known=True)
            accuracy(trial, "Next attempts", "next", later, [mean, baselines.HISTORY])
            if arguments.shuffles:
                shuffled_levels(trial, arguments.shuffles)
            give_ups(trial)
            if arguments.copies:
                copies(trial, wholes, arguments.copies)


if __name__ == "__main__":
    main()
