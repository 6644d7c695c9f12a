"""The run store. It alone says whether a run is current, publishes it, checks it and retires it.

Any number of commands may share it, without locks. A store lists the runs before it reads the
study, so whatever it listed was made from data no newer than its own, and it retires nothing else.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from surg.errors import Damaged, SurgError
from surg.files import digest, new_file, new_folder, remove, rename, slug, take
from surg.progress import log
from surg.runs import files
from surg.runs.files import FORMAT, PREDICTIONS, RECORD, WEIGHTS
from surg.runs.fingerprints import Fingerprints
from surg.runs.format1 import Format1
from surg.runs.model_file import SkillModel, load_model, model_path
from surg.runs.run import Model, Run, Tensors
from surg.runs.splits import LEAVE_OUT, Split, split_of_labels, split_of_ratings
from surg.study.folds import default_split
from surg.study.model import HELD_OUT, Fold, Kind
from surg.study.opening import absolute
from surg.workspace import load_for_runs

SHARED = "../scores-"  # begins the name of a file that all of a model's folds read
_PLACE = re.compile(r"[\w-]+-[0-9a-f]{6}/fold-\d+-seed-\d+")


@dataclass(frozen=True)
class Listed:
    """A run's folder, as it was when the store was opened or last wrote it."""

    record: bytes
    run: Run | None  # None if the record is damaged
    format: int = FORMAT


class RunStore:
    def __init__(self, folder: str | Path = ".") -> None:
        self.folder = absolute(folder) / "runs"
        records = {path: _record_in(path) for path in sorted(self.folder.glob("*/fold-*/"))}
        self.study, self.cache = load_for_runs(folder)
        self.fingerprints = Fingerprints(self.study, self.cache)
        self.format1 = Format1(self.study, self.cache, self.fingerprints)
        self.copies: dict[Path, Run] = {}  # not where surg put them, and so the user's own
        self._listed: dict[str, Listed] = {}
        self._splits: dict[tuple[Kind, str | None], Split] = {}
        self._shared: dict[Path, Tensors] = {}
        for path, record in records.items():
            if record is not None:
                self._list(path, record)

    @property
    def runs(self) -> list[Run]:
        """Every run whose record can be read, current or not."""
        return [listed.run for listed in self._listed.values() if listed.run]

    @property
    def unreadable(self) -> list[Path]:
        """The records that are damaged."""
        places = [place for place, listed in self._listed.items() if not listed.run]
        return [self.folder / place / RECORD for place in places]

    def path(self, run: Run) -> Path:
        return self.folder / run.place

    def split(self, kind: Kind, name: str | None = None, *, save: bool = False) -> Split:
        """Today's folds. Training saves them, so that later videos move nothing."""
        if save or (kind, name) not in self._splits:
            earlier = self._folds_of_format_1(name or default_split(self.study))
            if kind == "skill":
                usable = self.fingerprints.durations
                split = split_of_ratings(self.study, self.cache, name, usable, earlier, save)
            else:
                split = split_of_labels(self.study, self.cache, name, earlier, save)
            self._splits[kind, name] = self._splits[kind, split.name] = split
        return self._splits[kind, name]

    def changes(self, run: Run) -> list[str]:
        """Which of the things that `run` was made from have changed since."""
        if changed := self.fingerprints.changed(run.model, run.inputs):
            return changed
        return [] if run.parts in self.split(run.model.kind, run.model.split).folds else ["split"]

    def done(self, plan: Run) -> Run | None:
        """The saved run that did just this work, if it is whole."""
        listed = self._listed.get(plan.place)
        if not listed or not listed.run or not listed.run.same_work(plan):
            return None
        try:
            self.predictions(listed.run)
            if self.has_weights(listed.run):
                self.weights(listed.run)
        except SurgError as error:
            log.warning("%s", error)
            return None
        return listed.run

    def twin(self, plan: Run) -> Run | None:
        """A whole run that did just this work, on an equal fold of another split."""
        for split in LEAVE_OUT:
            if run := self.done(replace(plan, model=replace(plan.model, split=split))):
                return run
        return None

    def predictions(self, run: Run) -> Tensors:
        """The scores of each held-out part: a row for each video, or for each labelled frame."""
        saved, scores = self._read(run, PREDICTIONS), {}
        for part in HELD_OUT:
            shape = self._shape(run.model.kind, run.videos[part])
            found = saved.get(f"{part}/scores")
            if (constant := saved.get(f"{part}/constant")) is not None:
                found = np.broadcast_to(constant, shape)
            elif found is None and (shared := self._shared_scores(run)):
                found = np.concatenate([shared[video] for video in run.videos[part]])
            if found is None or found.shape != shape or self._looks_zeroed(run, found):
                raise files.damaged(self.path(run) / PREDICTIONS)
            scores[part] = found
        return scores

    def has_weights(self, run: Run) -> bool:
        return WEIGHTS in run.checksums if run.checksums else (self.path(run) / WEIGHTS).exists()

    def weights(self, run: Run) -> Tensors:
        return self._read(run, WEIGHTS)

    def share(self, plan: Run, scores: Tensors) -> dict[str, str]:
        """Save scores by video once, for all folds. Add the result to their runs' `checksums`."""
        name, content = f"{SHARED}{plan.row_key}.safetensors", files.pack(scores)
        with new_file(self._file(plan, name)) as draft:
            draft.write_bytes(content)
        return {name: files.checksum(content)}

    def publish(self, run: Run, predictions: Tensors, weights: Tensors) -> Run:
        """Save a run whole, in place of any other of its model, fold and seed."""
        path = self.path(run)
        contents = {PREDICTIONS: files.pack(predictions)}
        if weights:
            contents[WEIGHTS] = files.pack(weights)
        with new_folder(path) as draft:
            run = files.write_run(draft, run, contents)
            record = (draft / RECORD).read_bytes()
            self._vacate(run)
        self._listed[run.place] = Listed(record, run)
        return run

    def retire_unlike(self, plan: Run) -> list[Run]:
        """Clear the runs of the plan's model that could not share a row with it, and give them."""
        folds = self.split(plan.model.kind, plan.model.split).folds
        unlike = [
            run
            for run in self.runs
            if run.model == plan.model and (run.row_key != plan.row_key or run.parts not in folds)
        ]
        return [run for run in unlike if self._retire(run.place, plan)]

    def delete(self, runs: Iterable[Run]) -> None:
        """Remove them for good, unless another command has replaced them since they were listed."""
        for run in runs:
            listed, path = self._listed.pop(run.place), self.path(run)
            if _record_in(path) == listed.record:
                remove(path)
            if not any(path.parent.glob("fold-*")):
                self._drop_shared(run, filter(_is_shared, run.checksums))
                with suppress(OSError):  # it holds something else
                    path.parent.rmdir()

    def renew(self, run: Run, plan: Run) -> None:
        """Give a current run of format 1 today's record, with checksums and a narrower key."""
        listed, path = self._listed[run.place], self.path(run)
        if listed.format == FORMAT or _record_in(path) != listed.record:
            return
        names = [name for name in (PREDICTIONS, WEIGHTS) if (path / name).exists()]
        checksums = {name: files.checksum((path / name).read_bytes()) for name in names}
        with suppress(OSError):  # a read-only study stays as it is
            files.write_record(path, replace(run, checksums=checksums, overrides=plan.overrides))
            self._list(path, (path / RECORD).read_bytes())

    def final_models(self) -> tuple[list[SkillModel], list[Damaged]]:
        """The models that were fitted on all rated videos, and the files that fail their check."""
        models, faults = [], []
        for path in sorted(self.folder.glob("models/[!.]*.safetensors")):
            try:
                model = load_model(path, self.format1)
            except Damaged as fault:
                faults.append(fault)
            else:
                if path == model_path(self.folder, model.backbone, model.sampler):
                    models.append(model)
        return models, faults

    def publish_final(self, model: SkillModel) -> None:
        path = model_path(self.folder, model.backbone, model.sampler)
        if path.exists():
            self._require_unchanged_study(model.model(None), model.ensembles["video"].inputs)
        model.save(path)

    def _list(self, path: Path, record: bytes) -> None:
        place, listed = path.relative_to(self.folder).as_posix(), self._parse(path, record)
        if listed.run and listed.run.place != place:
            self.copies[path] = listed.run
        elif listed.run or _PLACE.fullmatch(place):
            self._listed[place] = listed

    def _parse(self, path: Path, record: bytes) -> Listed:
        try:
            run, version = files.parse_record(record, path / RECORD)
        except Damaged:
            return Listed(record, None)
        if version == 1:
            run = self.format1.upgrade(run)
            named = {video for videos in run.videos.values() for video in videos}
            strangers = named - self.study.videos_for(run.model.kind)
            if strangers and not self.fingerprints.changed(run.model, run.inputs):
                return Listed(record, None)
        return Listed(record, run, version)

    def _folds_of_format_1(self, split: str) -> list[Fold]:
        """Its workflow splits were not saved, so the runs are their only record."""
        runs = [
            listed.run
            for listed in self._listed.values()
            if listed.run and listed.format == 1 and listed.run.model.split == split
            if listed.run.model.kind == "workflow"
            if listed.run.recipe.get("first_seed") == self.study.settings.seed
        ]
        current = [run for run in runs if not self.fingerprints.changed(run.model, run.inputs)]
        return list({run.fold: run.parts for run in current or runs}.values())

    def _file(self, run: Run, name: str) -> Path:
        path = self.path(run)
        return path.parent / Path(name).name if name.startswith(SHARED) else path / name

    def _read(self, run: Run, name: str) -> Tensors:
        try:
            return files.read_tensors(self._file(run, name), run.checksums.get(name))
        except Damaged:
            if _record_in(self.path(run)) == self._listed[run.place].record:
                raise
        raise SurgError(f"Another command has just replaced {self.path(run)}. Run this one again.")

    def _shared_scores(self, run: Run) -> Tensors:
        for name in filter(_is_shared, run.checksums):
            if (path := self._file(run, name)) not in self._shared:
                self._shared = {path: self._read(run, name)}
            return self._shared[path]
        return {}

    def _shape(self, kind: Kind, videos: Sequence[str]) -> tuple[int, int]:
        if kind == "skill":
            return len(videos), len(self.study.require_ratings().dimensions)
        labels = self.study.labels
        assert labels
        return sum(len(labels.videos[video].numbers) for video in videos), len(labels.names)

    def _looks_zeroed(self, run: Run, scores: np.ndarray) -> bool:
        """All that can be told of a run without checksums: no model gives 0 on a scale from 1."""
        if run.checksums or run.model.kind != "skill":
            return False
        return self.study.require_ratings().scale[0] > 0 and not scores.all()

    def _vacate(self, run: Run) -> None:
        """Empty the run's place. Another command may have filled it since it was listed."""
        if (record := _record_in(self.path(run))) is None:
            return
        if run.place not in self._listed or self._listed[run.place].record != record:
            newcomer = self._listed[run.place] = self._parse(self.path(run), record)
            if not newcomer.run or not newcomer.run.same_work(run):
                self._require_unchanged_study(run.model, run.inputs)
        self._retire(run.place, run)

    def _require_unchanged_study(self, model: Model, inputs: dict[str, str]) -> None:
        """A slow command must not replace the work of one that read a newer study."""
        study, cache = load_for_runs(self.study.root)
        changed = Fingerprints(study, cache).changed(model, inputs)
        if study.settings != self.study.settings:
            changed.append("settings")
        if changed:
            raise SurgError(
                f"The {' and '.join(changed)} changed while {model.title} was being trained, so it "
                "was not saved. Run the command again."
            )

    def _retire(self, place: str, successor: Run) -> bool:
        """Clear a place, unless it no longer holds what was listed there."""
        listed, path = self._listed.pop(place), self.folder / place
        taken = take(path) if _record_in(path) == listed.record else None
        if not taken:
            return False
        if _record_in(taken) != listed.record:  # replaced in that very moment
            with suppress(OSError):
                rename(taken, path)
        elif self._is_worth_keeping(listed.run, successor):
            name = f"{slug(successor.model.head)}-{digest(listed.record.hex())}"
            aside = self.folder / "superseded" / name
            aside.parent.mkdir(exist_ok=True)
            remove(aside)
            rename(taken, aside)
        remove(taken)
        if listed.run and listed.run.row_key != successor.row_key:
            self._drop_shared(listed.run, filter(_is_shared, listed.run.checksums))
        return True

    def _is_worth_keeping(self, run: Run | None, successor: Run) -> bool:
        """A result of another method on today's data, or one that may have taken days."""
        if run is None:
            return successor.details.end_to_end
        return run.details.end_to_end or not (run.same_work(successor) or self.changes(run))

    def _drop_shared(self, run: Run, names: Iterable[str]) -> None:
        for name in names:
            remove(self._file(run, name))


def _is_shared(name: str) -> bool:
    return name.startswith(SHARED)


def _record_in(folder: Path) -> bytes | None:
    """Empty if the folder lacks its record, and None if there is no such folder."""
    try:
        return (folder / RECORD).read_bytes()
    except FileNotFoundError, NotADirectoryError:
        return b"" if folder.is_dir() and not (folder / RECORD).exists() else None
