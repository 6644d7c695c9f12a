"""Fills a cache for a list of videos, here or on a cluster, and keeps count."""

import shutil
from collections.abc import Collection, Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from types import TracebackType
from typing import TYPE_CHECKING

from rich.filesize import decimal

from surg.cache import Cache
from surg.cache.dropouts import dropouts_of
from surg.cache.entry import Json
from surg.cache.store import VIEWS, in_view, name_title
from surg.cache.upkeep import abandoned
from surg.errors import Problem, SurgError, plain_os_error, some
from surg.extract.dropouts import dropout_notice
from surg.extract.encoders import Encoder
from surg.extract.job import ExtractionJob, ExtractionOptions, WorkItem, plan_job
from surg.extract.models import Models
from surg.extract.pipeline import run_job, steps
from surg.extract.size import features_size
from surg.extract.texts import encode_texts, missing_texts, text_set
from surg.files import clear, writing_in
from surg.progress import log, progress
from surg.video import LABELLED, SIZE, TIMELINE, view_of

if TYPE_CHECKING:
    from surg.extract.cluster import Cluster


@dataclass(frozen=True)
class CacheTally:
    title: str
    unit: str
    total: int
    new: int
    failed: int = 0

    def __str__(self) -> str:
        cached = self.total - self.failed
        return f"{self.title}: {cached} of {self.total} {self.unit} cached, {self.new} of them new"


def _keys_in(record: Json) -> set[str]:
    return {in_view(record, view)["key"] for view in VIEWS}


class Extractor(ExitStack):
    """Use in a `with` block, which also turns a full or read-only disk into a plain message.

    `videos` are the ids of some of those that the cache was opened with.
    """

    def __init__(
        self,
        cache: Cache,
        videos: Sequence[str],
        options: ExtractionOptions,
        workers: int | None = None,
        scheduler: str | None = None,
        patience: float = 0,
        models: Models | None = None,
    ) -> None:
        super().__init__()
        self.tallies: list[CacheTally] = []
        self.problems: list[Problem] = []
        self._cache, self._videos, self._options = cache, videos, options
        self._workers, self._scheduler, self._patience = workers, scheduler, patience
        self._models = models or Models()
        self._absent: dict[str, list[WorkItem]] = {}  # by sampler
        self._needed: dict[str, Container[str]] = {}
        self._unreadable: set[str] = set()  # keys; a file that hangs is waited for only once

    def add_absent(self, sampler: str, videos: Collection[str], needed: Collection[str]) -> None:
        """Also encode these cached videos, which are not on disk. Only the `needed` can fail."""
        keys = self._cache.keys_of(view_of(sampler)) if videos else {}
        self._absent[sampler] = [WorkItem.absent(video, keys.get(video, "")) for video in videos]
        self._needed[sampler] = needed

    def encode(
        self,
        encoder: Encoder | None,
        label: str,
        weights: str | None = None,
        rate: float = 1.0,
        samplers: Sequence[str] = (),
    ) -> None:
        """With all the options' samplers, or those that are named. `rate` is a timeline's."""
        for sampler in samplers or self._options.samplers:
            job = plan_job(self._cache, self._options, encoder, sampler, rate)
            self._fill(job, label, weights)
            self._note_unmeasured(job)
        self._forget_unreadable()

    def encode_texts(self, encoder: Encoder, label: str, unit: str, texts: Sequence[str]) -> None:
        self._cache.create()
        target, total = text_set(self._cache, encoder), len(set(texts))
        try:
            missing = missing_texts(target, texts)
            if missing:
                with writing_in(self._cache.path):
                    encode_texts(target, encoder, missing, self._options, self._models)
        except SurgError as error:
            self.problems.append(Problem(str(error)))
        else:
            self._cache.name(target, label)
            self.tallies.append(CacheTally(label, unit, total, len(missing)))

    def forget_renamed(self, on_disk: Container[str]) -> None:
        """Drop the old id of a video that has a new one. A video that is merely absent stays."""
        present = {key for record in self._records.values() for key in _keys_in(record)}
        for video, record in list(self._cache.index.items()):
            if video not in on_disk and record["key"] in present:
                self._cache.index.drop(video)

    def _fill(self, job: ExtractionJob, label: str, weights: str | None) -> None:
        absent = self._absent.get(job.sampler, [])
        items = [*self._items(job.sampler), *absent]
        title = name_title(label, None if job.sampler == LABELLED else job.sampler)
        lacking = [item for item in items if not job.is_done(item)]
        todo: dict[str, WorkItem] = {}  # by key, so that copies of a video are done once
        for item in lacking:
            if feasible := job.feasible(item):
                todo[item.key] = feasible
        missing = {item.key for item in lacking}
        pending = [item for key, item in todo.items() if key not in self._unreadable]
        try:
            for item in self._run(job, pending, label):
                missing.remove(item.key)
                self._name_sets(job, label, weights)
        except SurgError as error:  # of the model or the cluster; other backbones may work
            if Problem(str(error)) not in self.problems:  # the scan fails each backbone alike
                self.problems.append(Problem(str(error)))
        cached = [item for item in items if item.key not in missing]
        if cached:
            self._name_sets(job, label, weights)
        self._note_dropouts(job, cached)

        stranded = [item.video.id for item in lacking if item.key not in todo]
        needed = [video for video in stranded if video in self._needed[job.sampler]]
        if needed:
            message = f"{title} needs videos that are no longer on disk: {some(needed)}."
            self.problems.append(Problem(f"{message} Bring them back, or remove their labels."))
        on_disk = self._cache.on_disk(view_of(job.sampler)).keys() & set(self._videos)
        total = len(on_disk) + len(absent) - len(stranded) + len(needed)
        new = sum(item.key in todo for item in cached)
        self.tallies.append(CacheTally(title, "videos", total, new, failed=total - len(cached)))

    def _note_dropouts(self, job: ExtractionJob, items: Sequence[WorkItem]) -> None:
        for item in items:
            entry = item.entry(job.features or job.frames[job.sampler])
            notices = dropout_notice(item.video.id, dropouts_of(entry))
            self.problems += [notice for notice in notices if notice not in self.problems]

    def _note_unmeasured(self, job: ExtractionJob) -> None:
        """An output that is newer than a video's leaving matters only to the heads that read it."""
        absent = self._absent.get(job.sampler, [])
        needed = [item for item in absent if item.video.id in self._needed[job.sampler]]
        for target, output in job.outputs.items():
            videos = [item.video.id for item in needed if not item.entry(target)]
            if videos:
                message = (
                    f"The cache lacks the {output.name} of videos that are no longer on disk: "
                    f"{some(videos)}. Bring them back if a head needs it."
                )
                self.problems.append(Problem(message, notice=True))

    def _forget_unreadable(self) -> None:
        """A video of which nothing is stored must not pass for cached once its file is gone."""
        if self._unreadable:
            stored = {key for source in self._cache.sets() for key in source.folders()}
            for video, record in self._records.items():
                if _keys_in(record) & self._unreadable and not _keys_in(record) & stored:
                    self._cache.index.drop(video)

    def _items(self, sampler: str) -> list[WorkItem]:
        view, items = view_of(sampler), []
        for name, record in self._records.items():
            if video := self._cache.on_disk(view).get(name):
                identity = in_view(record, view)
                items.append(WorkItem(video, identity["key"], identity["stamp"]))
        return items

    @cached_property
    def _records(self) -> dict[str, Json]:
        """Of each video that can be read, as the index now has it."""
        self._cache.create()
        clear(abandoned(self._cache))
        records = {}
        views = self._cache.views_in_use() | set(map(view_of, self._options.samplers))
        pool = ThreadPoolExecutor(4)
        self.callback(pool.shutdown, cancel_futures=True)
        identities = [
            pool.submit(self._cache.identify_views, video, views) for video in self._videos
        ]
        with progress("Checksums", len(self._videos), "videos") as advance:
            for video, future in zip(self._videos, identities, strict=True):
                try:
                    records[video] = future.result()
                except OSError as error:
                    self.problems.append(Problem(plain_os_error(error)))
                    continue
                self._cache.index.put(video, records[video])
                advance(1)
        return records

    @cached_property
    def _cluster(self) -> Cluster:
        from surg.extract.cluster import connect  # started only when there is work for it

        return self.enter_context(
            connect(
                self._cache.path, workers=self._workers, scheduler=self._scheduler,
                device=self._options.device, patience=self._patience,
            )
        )  # fmt: skip

    def _run(self, job: ExtractionJob, items: Sequence[WorkItem], label: str) -> Iterator[WorkItem]:
        """Yield each item that is now cached."""
        if not items:
            return
        if job.sampler == LABELLED and job.options.keep_frames:
            unstored = [item for item in items if not item.entry(job.frames[LABELLED])]
            self._require_room("Keeping the frames", steps(job, unstored) * SIZE * SIZE * 3)
        if job.encoder and job.encoder.tap and job.features and not job.features.path.exists():
            self._require_room(f"Caching {label}", features_size(job, items))
        by_id = {item.video.id: item for item in items}
        unit = "frames" if job.sampler == LABELLED else "videos"
        with (
            writing_in(self._cache.path),
            progress(label, steps(job, items) or None, unit) as advance,
        ):
            if self._workers or self._scheduler:
                outcomes = self._cluster.run(job, items, advance)
            else:
                outcomes = run_job(job, items, self._models, advance)
            with closing(outcomes):
                errors = {}
                try:
                    for outcome in outcomes:
                        if outcome.error:
                            errors[outcome.video] = outcome.error
                        else:
                            yield by_id[outcome.video]
                finally:
                    for video in filter(errors.__contains__, by_id):  # in the study's order
                        self._refuse(by_id[video], job.sampler, errors[video])

    def _refuse(self, item: WorkItem, sampler: str, error: str) -> None:
        """Name each file with these bytes: all empty files, for one, are copies of each other."""
        self._unreadable.add(item.key)
        self.problems.append(Problem(error))
        for copy in self._items(sampler):
            if copy.key == item.key and copy != item and item.on_disk:
                self.problems.append(
                    Problem(error.replace(str(item.video.path), str(copy.video.path)))
                )

    def _require_room(self, what: str, needed: int) -> None:
        free = shutil.disk_usage(self._cache.path).free
        message = (
            f"{what} needs {decimal(needed)} in {self._cache.path}, where {decimal(free)} is free."
        )
        if needed > free:
            raise SurgError(f"{message} Free some space, or move the study to a larger disk.")
        if needed:
            log.info(message)

    def _name_sets(self, job: ExtractionJob, label: str, weights: str | None) -> None:
        if job.features and job.encoder:
            how = {"backbone": job.encoder.name, "weights": weights, "exact": job.options.exact}
            self._cache.name(job.features, label, job.sampler, **how)
        if job.sampler != TIMELINE and job.frames[job.sampler].path.exists():
            self._cache.name(job.frames[job.sampler], "frames", job.sampler)
        if job.scans and job.sampler != TIMELINE:
            self._cache.name(job.scans, "scan")
        for target, output in job.outputs.items():
            if target.path.exists():  # not if all the videos have left the disk
                self._cache.name(target, output.name)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        super().__exit__(kind, error, traceback)
        if isinstance(error, OSError):
            raise SurgError(plain_os_error(error, self._cache.path)) from error
