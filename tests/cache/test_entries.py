import errno
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import zarr
from support.caches import fill_cache

import surg
from surg.cache import Cache, DamagedEntry
from surg.errors import SurgError
from surg.files import leftovers, new_folder
from surg.video import Video

FEATURES = {"a": np.arange(12, dtype="float32").reshape(4, 3), "b/ü 1": np.zeros((4, 3), "float32")}


@pytest.mark.parametrize("seed", range(8))
def test_appended_arrays_read_back_here_and_in_zarr(tmp_path, seed, monkeypatch):
    monkeypatch.setattr("surg.cache.entry.HUGE_PAGE", 64)  # some of these count as large
    rng = np.random.default_rng(seed)
    dtype = rng.choice(["uint8", "int64", "float16", "float32", "float64"])
    row = tuple(rng.integers(1, 5, rng.integers(0, 4)))
    parts = [rng.integers(0, 99, (rng.integers(1, 6), *row)).astype(dtype) for _ in range(3)]
    target = Cache(tmp_path).set_for("features", "x", {"seed": seed})
    with target.write("key", "v", {}) as draft:
        for part in parts:
            draft.append(data=np.asfortranarray(part))
    entry, whole = target.get("key", "v"), np.concatenate(parts)
    batches = np.concatenate(list(entry.batches("data", 2)))
    for found in entry.read("data"), entry.map("data"), batches, zarr.open(entry.path)["data"][:]:
        np.testing.assert_array_equal(found, whole, strict=True)


@pytest.mark.parametrize("shape", [(3, 2), (0, 2), (4,)])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32", "float64"])
def test_an_array_is_described_as_zarr_describes_it(tmp_path, dtype, shape):
    target = Cache(tmp_path).set_for("features", "x", {"dtype": dtype})
    with target.write("key", "v", {}) as draft:
        draft.append(data=np.ones(shape, dtype))
    chunks = (shape[0] or 1, *shape[1:])
    expected = zarr.create_array({}, shape=shape, chunks=chunks, dtype=dtype, compressors=None)
    found = zarr.open_array(target.get("key", "v").path / "data", mode="r")
    assert found.metadata.to_dict() == expected.metadata.to_dict()


@pytest.mark.filterwarnings("error")
def test_zarr_alone_finds_a_video(tmp_path):
    fill_cache(tmp_path, FEATURES)
    root = zarr.open(tmp_path / "cache", mode="r")
    keys = {group.attrs["name"]: group.attrs["key"] for _, group in root["videos"].groups()}
    (name,) = (group for _, group in root["names"].groups() if group.attrs["label"] == "dinov2")
    entries = dict(root[name.attrs["set"]].groups())
    (entry,) = (group for folder, group in entries.items() if folder.endswith(keys["a"]))
    np.testing.assert_array_equal(entry["features"][:], FEATURES["a"])


@pytest.mark.parametrize(
    "damage",
    [
        lambda chunk: chunk.unlink(),
        lambda chunk: chunk.write_bytes(chunk.read_bytes()[:-4]),
        lambda chunk: chunk.write_bytes(b"\x01" + chunk.read_bytes()[1:]),
    ],
)
def test_damage_is_never_read_as_zeros(tmp_path, damage):
    entry = fill_cache(tmp_path, FEATURES).features("dinov2").entries["b/ü 1"]
    damage(entry.path / "features/c/0/0")
    for read in entry.read, entry.map:
        with pytest.raises(DamagedEntry, match="video 'b/ü 1'"):
            read("features")


def test_an_edited_duration_is_damage(tmp_path):
    path = fill_cache(tmp_path, FEATURES).features("dinov2").entries["a"].path / "zarr.json"
    path.write_text(path.read_text().replace('"duration": 60.0', '"duration": 61.0'))
    with pytest.raises(DamagedEntry, match="altered"):
        surg.open_cache(tmp_path / "cache").features("dinov2")["a"]


def test_the_first_writer_wins_and_a_failed_one_leaves_nothing(tmp_path):
    with new_folder(tmp_path / "entry") as slow:
        (slow / "slow").touch()
        assert leftovers(tmp_path) == []  # its process lives
        with new_folder(tmp_path / "entry") as quick:
            (quick / "quick").touch()
    with pytest.raises(KeyboardInterrupt), new_folder(tmp_path / "other"):
        raise KeyboardInterrupt
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["entry", "quick"]


def test_no_hard_links_are_needed(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError("no hard links here")

    monkeypatch.setattr(os, "link", refuse)
    np.testing.assert_array_equal(
        fill_cache(tmp_path, FEATURES).features("dinov2")["a"], FEATURES["a"]
    )


def test_an_edit_that_restores_size_and_date_changes_the_key(tmp_path):
    path = tmp_path / "a.mp4"
    path.write_bytes(b"one")
    before, video = path.stat(), Video("a", (path,))
    fill_cache(tmp_path, {"a": FEATURES["a"]}, videos=[video])
    assert "a" in surg.open_cache(tmp_path / "cache", [video]).features("dinov2")
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(b"two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "a" not in surg.open_cache(tmp_path / "cache", [video]).features("dinov2")


def test_a_newer_format_is_refused_by_name(tmp_path):
    root = fill_cache(tmp_path, FEATURES).path / "zarr.json"
    root.write_text(json.dumps({"attributes": {"format": 2}}))
    with pytest.raises(SurgError, match="cache format 2"):
        surg.open_cache(root.parent)


def test_asking_for_what_is_absent_says_what_is_there(tmp_path):
    cache = fill_cache(tmp_path, FEATURES)
    with pytest.raises(SurgError, match=r"no features for vjepa2.*dinov2 \(uniform\)"):
        cache.features("vjepa2")
    with pytest.raises(SurgError, match="Name one"):
        fill_cache(tmp_path, FEATURES, sampler="ca").features("dinov2")


def test_reading_and_help_import_no_torch(tmp_path):
    fill_cache(tmp_path, FEATURES)
    program = (
        "import sys, surg, surg.cli; surg.open_cache(sys.argv[1]).features('dinov2')['a'];"
        "assert not {'torch', 'av', 'zarr'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "cache"], check=True)


def test_a_failed_write_names_its_target_and_not_the_draft(tmp_path):
    with pytest.raises(PermissionError) as refusal, new_folder(tmp_path / "out") as draft:
        raise OSError(errno.EACCES, "A library's long story", str(draft / "part"))
    assert refusal.value.filename == str(tmp_path / "out")
    assert list(tmp_path.iterdir()) == []
