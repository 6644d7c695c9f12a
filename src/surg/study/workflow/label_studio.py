"""Label Studio's JSON and JSON-MIN exports of `TimelineLabels`, as a label sheet.

Its frames count from 1, a range includes both ends, and a frame lasts 1 / the `frameRate` of the
project's `Video` tag, whatever the video's own rate. The export does not hold that rate.
"""

import json
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from surg.errors import SurgError, some
from surg.study.settings.workflow import MAX_LABELS, MAX_TEXT
from surg.study.sheets import Sheet, SheetRow, heading_words, read_text, to_number
from surg.study.videos import VIDEO_SUFFIXES
from surg.study.workflow.reading import Collector, whole_number
from surg.study.workflow.vocabulary import label_key

SLIP = 12  # frames by which two ranges that were drawn to meet may overlap
RATE_SETTING = "`label_studio_fps` under [workflow] in surg.toml"
ASK_FOR_RATE = (
    f"Set {RATE_SETTING} to the `frameRate` of the <Video> tag in the project's labeling "
    'interface: a number, or "$fps" if the tag says that. A tag without one counts 24 frames a '
    "second, whatever the video's own rate."
)
CHECK_RATE = f"Check that {RATE_SETTING} is the `frameRate` of the project's <Video> tag."
_UPLOADED = re.compile(r"^[0-9a-f]{8}-")  # what it puts before the name of an uploaded file


@dataclass(frozen=True)
class Region:
    task: str  # the name of its `TimelineLabels` tag
    label: str
    first: int
    last: int


@dataclass
class Annotated:
    """One video, which Label Studio calls a task."""

    name: str  # "task 12"
    data: Mapping[str, Any]
    regions: list[Region] = field(default_factory=list)
    counted: tuple[float, float] | None = None  # its frames and seconds, which boxes record


@dataclass
class Export:
    path: Path
    videos: list[Annotated] = field(default_factory=list)
    notices: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def tasks(self) -> dict[str, dict[str, Any]]:
        """The tables for surg.toml. A task is one-of unless two of its labels overlap."""
        labels: dict[str, dict[str, str]] = defaultdict(dict)
        overlapping = set()
        for video in self.videos:
            for task, regions in _by_task(video.regions).items():
                for region in regions:
                    labels[task].setdefault(label_key(region.label), region.label)
                if _overlap(_without_slips(regions)):
                    overlapping.add(task)
                if len(labels[task]) > MAX_LABELS:
                    raise SurgError(f"{self.path}: {task} has more than {MAX_LABELS:,} labels.")
        return {
            task: {
                "kind": "several-of" if task in overlapping or len(names) < 2 else "one-of",
                "labels": list(names.values()),
            }
            for task, names in sorted(labels.items())
        }


def is_export(path: Path) -> bool:
    try:
        return path.suffix.lower() == ".json" and '"timelinelabels"' in read_text(path)
    except SurgError:
        return False


def read_export(path: Path) -> Export:
    again = "Export the project from Label Studio again, as JSON."
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise SurgError(f"{path} is cut short or is not JSON ({error}). {again}") from None
    export, name = Export(path), "its first task"
    try:
        for task in _tasks(content if isinstance(content, list) else [content]):
            name = f"task {task['id']}"
            export.videos.append(_annotated(task, name, export.notices))
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise SurgError(
            f"{path}, {name} is not as Label Studio writes it: {cause}. {again}"
        ) from None
    if not any(video.regions for video in export.videos):
        raise SurgError(f"{path} holds no submitted range of a <TimelineLabels> tag. {again}")
    return export


def export_sheet(
    path: Path, known: Iterable[str], facts: Container[str], collector: Collector
) -> Sheet:
    """A row for each range, in seconds. The fields of a task's data that are `facts` follow."""
    export, tasks = read_export(path), list(collector.settings.tasks)
    for heading, items in export.notices.items():
        collector.notice(f"{path}: {heading}", *dict.fromkeys(items))
    unnamed = sorted(export.tasks().keys() - tasks)
    collector.notice(f"{path}: not used, as [workflow.tasks] does not name them", *unnamed)
    rate = collector.settings.label_studio_fps
    keys = dict.fromkeys(
        key
        for video in export.videos
        for key, value in video.data.items()
        if not _video_path(value)
    )
    fields = [key for key in keys if heading_words(key) in facts and key not in tasks]
    unused = [key for key in keys if key not in fields and f"${key}" != rate]
    collector.notice(f"{path}: fields of its tasks that are not used", *unused)
    rows: list[SheetRow] = []
    places = {}
    stored_as = {_as_stored(name): name for name in known}
    for video in export.videos:
        if not video.regions:
            continue
        fps = _rate(export, video, rate)
        name = _video_name(export, video, stored_as)
        values = [video.data.get(key) for key in fields]
        cells = ["" if value is None else str(value).strip() for value in values]
        for region in _regions_to_read(video, collector):
            times = [f"{frame / fps:.9f} s" for frame in (region.first - 1, region.last)]
            labels = [region.label if task == region.task else "" for task in tasks]
            rows.append(SheetRow(len(rows), [name, *times, *labels, *cells]))
            places[len(rows) - 1] = f"{video.name}, frames {region.first} to {region.last}"
    header = ["video", "start (s)", "end (s)", *tasks, *fields]
    return Sheet(path, header, rows, [], lettered=False, row_names=places)


def _tasks(items: list[Any]) -> list[dict[str, Any]]:
    """In JSON-MIN an item is one annotation, with the task's data and each tag's values."""
    tasks: dict[object, dict[str, Any]] = {}
    for number, item in enumerate(items, 1):
        if "data" in item:
            tasks[number, "whole"] = {"id": number, **item}
            continue
        results = [
            {"from_name": tag, "value": value}
            for tag, values in item.items()
            if isinstance(values, list)
            for value in values
            if isinstance(value, dict)
        ]
        own = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")
        data = {k: v for k, v in item.items() if k not in own and not isinstance(v, list)}
        key = item.get("id", number)
        task = tasks.setdefault(key, {"id": key, "data": data, "annotations": []})
        task["annotations"].append({"result": results, "updated_at": item.get("updated_at")})
    return list(tasks.values())


def _annotated(task: Mapping[str, Any], name: str, notices: dict[str, list[str]]) -> Annotated:
    """Drafts, a model's predictions and skipped annotations are no labels."""
    video = Annotated(name, dict(task["data"]))
    submitted = [a for a in task.get("annotations") or () if not a.get("was_cancelled")]
    submitted = [annotation for annotation in submitted if annotation["result"]]
    submitted = [a for a in submitted if a.get("ground_truth")] or submitted
    if not submitted:
        return video
    if len(submitted) > 1:
        notices["of several annotations, the newest was taken in"].append(name)
    newest = max(reversed(submitted), key=lambda annotation: annotation.get("updated_at") or "")
    for result in newest["result"]:
        value = result.get("value") or {}  # a relation has none
        if value.get("framesCount") and value.get("duration"):
            video.counted = float(value["framesCount"]), float(value["duration"])
        if "timelinelabels" not in value and "ranges" not in value:
            notices["not used, as they are no timeline labels"].append(
                result.get("from_name", "relations")
            )
            continue
        ranges = value.get("ranges") or ()
        whole = [r for r in ranges if r.get("start") is not None and r.get("end") is not None]
        labels = value.get("timelinelabels")
        if not labels or not whole or len(whole) < len(ranges):
            notices["results without a range or a label are passed over in"].append(name)
        for frames in whole:
            first, last = sorted(max(whole_number(frames[end]), 1) for end in ("start", "end"))
            for label in [labels] if isinstance(labels, str) else labels or ():
                video.regions.append(Region(_text(result["from_name"]), _text(label), first, last))
    return video


def _text(value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value.strip()) <= MAX_TEXT:
        raise ValueError(f"{value!r} is no name for a tag or label")
    return value.strip()


def _rate(export: Export, video: Annotated, setting: float | str | None) -> float:
    if setting is None:
        raise SurgError(f"{export.path} counts frames, and does not say how fast. {ASK_FOR_RATE}")
    place = f"{export.path}, {video.name}"
    fps = setting
    if isinstance(fps, str):
        fps = to_number(str(video.data.get(fps.removeprefix("$")))) or 0
        if fps <= 0:
            raise SurgError(f"{place} has no rate in its field {setting}. {ASK_FOR_RATE}")
    fps = max(fps, 1 / fps)  # as Label Studio, which takes 0.04 for the length of a frame
    if video.counted:
        frames, seconds = video.counted
        if abs(frames - seconds * fps) > 2:
            raise SurgError(
                f"{place} counts {frames:g} frames in {seconds:g} s, which is "
                f"{frames / seconds:.3g} a second and not {fps:g}. {ASK_FOR_RATE}"
            )
    return fps


def _video_path(value: object) -> PurePosixPath | None:
    """The file that an upload, a local file's address or a link to a bucket names."""
    if not isinstance(value, str):
        return None
    try:
        address = urlsplit(value)
    except ValueError:
        return None
    [local] = parse_qs(address.query.replace("+", "%2B")).get("d", [""])[:1]
    path = PurePosixPath((local or unquote(address.path)).replace("\\", "/"))
    return path if path.suffix.lower() in VIDEO_SUFFIXES else None


def _as_stored(name: str) -> str:
    """Label Studio stores "case 1 (b)" as case_1_b."""
    return re.sub(r"[^-\w./]", "", name.strip().replace(" ", "_")).casefold()


def _video_name(export: Export, video: Annotated, stored_as: Mapping[str, str]) -> str:
    """The study's id for it, or else its file's name."""
    paths = [path for path in map(_video_path, video.data.values()) if path]
    if len(paths) != 1:
        named = f"several videos ({some([path.name for path in paths])})" if paths else "no video"
        raise SurgError(f"{export.path}, {video.name} names {named} in its data. It needs one.")
    [path] = paths
    uploaded = _UPLOADED.sub("", path.name) if "upload" in path.parts else path.name
    stem = PurePosixPath(uploaded).stem
    for name in (f"{path.parent.name}/{stem}", path.stem, stem):
        if known := stored_as.get(_as_stored(name)):
            return known
    return uploaded


def _regions_to_read(video: Annotated, collector: Collector) -> Iterator[Region]:
    by_task = _by_task(video.regions)
    for task, settings in collector.settings.tasks.items():
        regions = by_task.get(task, [])
        if collector.tasks[task].kind == "one-of":
            yield from _without_slips(regions)
            continue
        if regions and settings.blank != "unlabelled":  # nobody draws where a tool is absent
            yield Region(task, "none", 1, max(region.last for region in video.regions))
        yield from regions


def _by_task(regions: Iterable[Region]) -> dict[str, list[Region]]:
    by_task = defaultdict(list)
    for region in sorted(regions, key=lambda region: (region.first, region.last)):
        by_task[region.task].append(region)
    return by_task


def _without_slips(regions: list[Region]) -> list[Region]:
    """Where a range runs a few frames into the next, the next one has them."""
    mended = []
    for region, following in pairwise(regions):
        runs_into = region.first < following.first <= region.last < following.last
        is_slip = runs_into and region.last - following.first < SLIP
        mended.append(replace(region, last=following.first - 1) if is_slip else region)
    return mended + regions[-1:]


def _overlap(regions: list[Region]) -> bool:
    reached: dict[str, int] = {}
    for region in regions:
        if any(last >= region.first for label, last in reached.items() if label != region.label):
            return True
        reached[region.label] = max(region.last, reached.get(region.label, 0))
    return False
