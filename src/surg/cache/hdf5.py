"""The cache as one HDF5 file that h5py alone can read, and back, bit for bit.

    /<level>/<label>[/<sampler>]/<video id>/<array>

Each group's `surg` attribute is JSON: the set's settings, or the entry's provenance.
"""

import json
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

import h5py

from surg.cache.entry import Entry, Json
from surg.cache.hdf5_writing import write_hdf5
from surg.cache.levels import is_output_name, levels_with
from surg.cache.sets import EntrySet
from surg.cache.store import FORMAT, VIEWS, Cache, open_cache, require_format
from surg.cache.upkeep import UpkeepResult
from surg.errors import Problem, SurgError, some
from surg.files import new_file, writing_in
from surg.video import view_of

ROWS = 256  # copied at a time, so that a surgery's pixels need little memory


def export_cache(path: str | Path, out: str | Path, *, pixels: bool = False) -> UpkeepResult:
    """Write what the cache's names mean today. Pixels can identify people, so they are opt-in."""
    cache, out = open_cache(path), Path(out)
    if out.exists() and not _is_export(out):
        raise SurgError(f"{out} exists and is not an export of surg. Choose another name.")
    with ExitStack() as stack:
        with suppress(OSError):  # a read-only cache can be exported too
            stack.enter_context(writing_in(cache.path, also=out.parent))
        draft = stack.enter_context(new_file(out))
        count, problems = write_hdf5(draft, partial(_export, cache, pixels))
    content = "with pixels" if pixels else "with no pixels"
    summary = f"Wrote {count} entries to {out}, {content}. To use it: surg cache import FILE"
    return UpkeepResult(summary, problems)


def _export(
    cache: Cache, pixels: bool, file: h5py.File, check: Callable[[], None]
) -> tuple[int, list[Problem]]:
    """How many entries were written, and what was left out."""
    count, problems = 0, []
    identities = {video: _without_stamps(identity) for video, identity in cache.index.items()}
    file.attrs["surg"] = json.dumps({"format": FORMAT, "videos": identities})
    for record in cache.names.values():
        # Clips serve pretraining alone, which needs the videos anyway.
        if record["level"] == "clips" or (record["level"] == "frames" and not pixels):
            continue
        source = EntrySet(cache.path / record["set"])
        if not source.path.exists():
            continue
        keys = cache.keys_of(view_of(record["sampler"]))
        if damaged := [video for video, key in keys.items() if source.is_damaged(key)]:
            message = f"Left out of {source.id}, as they are damaged: {some(damaged)}."
            problems.append(Problem(f"{message} `surg cache verify` says how to rebuild them."))
        names = [record["level"], record["label"], record["sampler"]]
        group = file.create_group("/".join(_escape(name) for name in names if name))
        group.attrs["surg"] = json.dumps({"name": record, **source.attrs})
        stored = source.entries()
        owners = {key: key for key in stored} if source.level == "texts" else keys
        for owner, key in owners.items():
            if key in stored:
                _export_entry(stored[key], key, group.create_group(_escape(owner)), check)
                count += 1
    return count, problems


def import_cache(path: str | Path, file: str | Path) -> UpkeepResult:
    """Add an export to the cache at `path`, which need not exist yet."""
    cache, file = Cache(Path(path)), Path(file)
    if not _is_export(file):
        raise SurgError(f"{file} is missing, cut short or not written by `surg cache export`.")
    try:
        with h5py.File(file) as export:
            header = json.loads(export.attrs["surg"])
            require_format(file, header["format"])
            targets = {group: _target(cache, file, group) for group in _set_groups(export)}
            _refuse_namesakes(cache, file, header["videos"])
            cache.create()
            count = 0
            with writing_in(cache.path):
                for group, (target, about) in targets.items():
                    count += _import_set(file, group, target, about["machine"])
            # Names come last, so that a failed import changes what nothing means.
            for video, identity in header["videos"].items():
                known = cache.index.get(video, {})
                is_same = known.get("key") == identity["key"]  # then it keeps its stamp
                cache.index.put(video, identity | known if is_same else identity)
            for target, about in targets.values():
                record = about["name"]
                how = {key: record[key] for key in record if key not in ("level", "set")}
                cache.name(target, **how)
    except KeyError, ValueError, TypeError, AttributeError:
        raise _altered(file, "its structure") from None
    return UpkeepResult(f"Added {count} entries to {cache.path}. Next: surg train-heads")


def _without_stamps(identity: Json) -> Json:
    """A stamp describes a file on this machine only."""
    views = {view: _without_stamps(identity[view]) for view in VIEWS if view in identity}
    return identity | views | {"stamp": None}


def _refuse_namesakes(cache: Cache, file: Path, videos: Json) -> None:
    """Two sites may each have a `clip01`. One's features must not meet the other's scores."""
    shared = sorted(videos.keys() & cache.index.keys())
    other = [video for video in shared if cache.index[video]["content"] != videos[video]["content"]]
    if other:
        raise SurgError(
            f"{file} and {cache.path} hold different videos under the same ids: {some(other)}. "
            "Import into a new study, or rename them on one side and run `surg extract` there."
        )


def _is_export(path: Path) -> bool:
    try:
        with h5py.File(path) as file:
            return "surg" in file.attrs
    except OSError:
        return False


def _escape(name: str) -> str:
    """HDF5 reads a slash as a path."""
    return "".join(quote(letter, safe="") if letter in "/%" else letter for letter in name)


def _export_entry(entry: Entry, key: str, group: h5py.Group, check: Callable[[], None]) -> None:
    group.attrs["surg"] = json.dumps({"key": key, **entry.attrs})
    for name, spec in entry.attrs["arrays"].items():
        dataset = group.create_dataset(name, spec["shape"], spec["dtype"])
        if dataset.size:
            for number, rows in enumerate(entry.batches(name, ROWS)):
                start = number * ROWS
                dataset[start : start + len(rows)] = rows
                check()


def _set_groups(export: h5py.File) -> list[h5py.Group]:
    outputs = [name for name in export if is_output_name(name) and f"{name}/{name}" in export]
    groups: list[h5py.Group] = []
    for level in levels_with(outputs):
        for label in export.get(level, {}).values():
            has_samplers = "surg" not in label.attrs
            groups += label.values() if has_samplers else [label]
    return groups


def _target(cache: Cache, file: Path, group: h5py.Group) -> tuple[EntrySet, Json]:
    about = json.loads(group.attrs["surg"])
    # The folder is worked out afresh, so that nothing in the file is taken as a path.
    label = about["name"]["set"].partition("/")[2].rpartition("-")[0]
    target = cache.set_for(group.name.split("/")[1], label, about["settings"])
    if target.path.exists() and target.attrs["machine"] != about["machine"]:
        raise SurgError(
            f"{file} made {target.id} with {about['machine']}, and this cache with "
            f"{target.attrs['machine']}. They cannot be mixed: import into a new study, or "
            f"run `surg cache gc {target.id} --yes` first."
        )
    return target, about


def _import_set(file: Path, group: h5py.Group, target: EntrySet, machine: Json) -> int:
    target.create(machine)
    count = 0
    for arrays in group.values():
        attrs = json.loads(arrays.attrs["surg"])
        key, specs, label = attrs.pop("key"), attrs.pop("arrays"), attrs.get("video", "texts")
        if not key.isalnum() or not all(name.isidentifier() for name in specs):
            raise _altered(file, arrays.name)
        if not target.get(key, label):
            with target.write(key, label, attrs) as draft:
                for name in specs:
                    for start in range(0, max(1, len(arrays[name])), ROWS):
                        draft.append(**{name: arrays[name][start : start + ROWS]})
                if draft.arrays != specs:
                    raise _altered(file, arrays.name)
            count += 1
    return count


def _altered(file: Path, place: str) -> SurgError:
    return SurgError(f"{file} is damaged in {place}. Copy or export it again.")
