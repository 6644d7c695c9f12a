import json
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from support.caches import fill_cache

import surg
from surg.errors import SurgError
from surg.files import new_folder

RNG = np.random.default_rng(0)
FEATURES = {name: RNG.random((16, 5), "float32") for name in ("a", "day 1/b", "100%")}
PIXELS = {name: RNG.integers(0, 255, (16, 4, 4, 3), "uint8") for name in FEATURES}


@pytest.fixture
def cache(tmp_path):
    return fill_cache(tmp_path, FEATURES, pixels=PIXELS, texts={"Smooth.": np.ones(3)})


def test_ls_gives_names_sizes_and_settings(cache):
    (row,) = (row for row in surg.list_cache(cache.path).rows if "dinov2 (uniform)" in row["names"])
    files = [path for path in (cache.path / row["set"]).rglob("*") if path.is_file()]
    assert (row["entries"], row["bytes"]) == (3, sum(path.stat().st_size for path in files))
    assert row["settings"]["synthetic"] in str(surg.list_cache(cache.path))


def test_verify_names_the_video_until_it_is_rebuilt(cache):
    assert surg.verify_cache(cache.path).problems == []
    (cache.features("dinov2").entries["day 1/b"].path / "times/c/0").unlink()
    for _ in range(2):
        (problem,) = surg.verify_cache(cache.path).problems
        assert "'day 1/b'" in problem.message
        assert "surg extract --backbone dinov2 --sampler uniform" in problem.message
    assert sorted(surg.open_cache(cache.path).features("dinov2")) == ["100%", "a"]


def test_gc_removes_only_what_is_dead_or_named(cache):
    folder = cache.features("dinov2").set.path
    die = "import os, pathlib, sys; from surg.files import new_folder\n"
    die += "with new_folder(pathlib.Path(sys.argv[1])): os._exit(0)"
    subprocess.run([sys.executable, "-c", die, folder / "x"], check=True)
    (dead,) = folder.glob(".partial-*")
    with new_folder(folder / "live", sweep=False) as live:
        assert dead.name in str(surg.collect_garbage(cache.path))
        assert dead.exists()
        surg.collect_garbage(cache.path, ["unused", "frames"], yes=True)
        assert live.exists()
        assert not dead.exists()
    after = surg.open_cache(cache.path)
    assert len(after.features("dinov2")) == 3  # though no video is on disk
    assert after.listed("frames") == []
    with pytest.raises(SurgError, match="Did you mean 'dinov2'"):
        surg.collect_garbage(cache.path, ["dino2"], yes=True)


def test_gc_unused_removes_a_superseded_set(cache, tmp_path):
    old = cache.features("dinov2").set.path
    new = fill_cache(tmp_path, {"a": FEATURES["a"] + 1}).features("dinov2").set.path
    surg.collect_garbage(cache.path, ["unused"], yes=True)
    assert (old.exists(), new.exists()) == (False, True)


def test_an_export_is_plain_hdf5_without_pixels(cache, tmp_path):
    surg.export_cache(cache.path, tmp_path / "out.h5")
    with h5py.File(tmp_path / "out.h5") as file:
        assert "frames" not in file
        group = file["features/dinov2/uniform/day 1%2Fb"]
        np.testing.assert_array_equal(group["features"], FEATURES["day 1/b"])
        assert group["times"][1] == 60 / 16
        assert json.loads(group.attrs["surg"])["video"] == "day 1/b"


def test_import_brings_back_every_bit(cache, tmp_path):
    surg.export_cache(cache.path, tmp_path / "out.h5", pixels=True)
    surg.import_cache(tmp_path / "other", tmp_path / "out.h5")
    assert "Added 0" in str(surg.import_cache(tmp_path / "other", tmp_path / "out.h5"))
    other = surg.open_cache(tmp_path / "other")
    for video in FEATURES:
        assert other.features("dinov2")[video].tobytes() == FEATURES[video].tobytes()
        assert other.frames()[video].tobytes() == PIXELS[video].tobytes()
    assert other.texts("gpt2", ["Smooth."]).tolist() == [[1, 1, 1]]
    assert other.recipe("dinov2") == cache.recipe("dinov2")


def test_a_damaged_export_is_refused(cache, tmp_path):
    out = tmp_path / "out.h5"
    surg.export_cache(cache.path, out)
    with h5py.File(out, "r+") as file:
        file["features/dinov2/uniform/a/features"][0, 0] = 9
    with pytest.raises(SurgError, match=r"damaged in /features/dinov2/uniform/a"):
        surg.import_cache(tmp_path / "other", out)
    out.write_bytes(out.read_bytes()[:2000])
    with pytest.raises(SurgError, match="cut short"):
        surg.import_cache(tmp_path / "other", out)


def test_export_overwrites_no_other_file(cache, tmp_path):
    (tmp_path / "ratings.xlsx").write_text("mine")
    with pytest.raises(SurgError, match="not an export"):
        surg.export_cache(cache.path, tmp_path / "ratings.xlsx")
    assert (tmp_path / "ratings.xlsx").read_text() == "mine"


def test_gc_of_one_name_keeps_the_set_for_its_other(cache):
    cache.name(cache.features("dinov2").set, "alias", "uniform")
    surg.collect_garbage(cache.path, ["alias"], yes=True)
    after = surg.open_cache(cache.path)
    assert (after.listed(), len(after.features("dinov2"))) == ([("dinov2", "uniform")], 3)


@pytest.mark.parametrize("stray", ["@eaDir", "Icon", ".partial-download", "a-1 (conflicted copy)"])
def test_what_other_programs_leave_in_a_cache_is_passed_over(cache, stray):
    for folder in (
        cache.path / "features",
        cache.path / "videos",
        cache.features("dinov2").set.path,
    ):
        (folder / stray).touch()
    assert surg.verify_cache(cache.path).problems == []
    assert len(surg.list_cache(cache.path).rows) == 4
    assert str(surg.collect_garbage(cache.path, ["unused"])) == "Nothing to remove."


def test_the_remedy_for_a_lost_description_works(cache):
    source = cache.features("dinov2").set
    (source.path / "zarr.json").write_text("")
    (problem,) = surg.verify_cache(cache.path).problems
    assert f"surg cache gc {source.id} --yes" in problem.message
    surg.collect_garbage(cache.path, [source.id], yes=True)
    assert surg.verify_cache(cache.path).problems == []
    (cache.path / "zarr.json").write_text("")
    with pytest.raises(SurgError, match="Delete that file"):
        surg.verify_cache(cache.path)


def test_a_set_deleted_by_hand_is_no_longer_listed(cache, tmp_path):
    shutil.rmtree(cache.features("dinov2").set.path)
    assert surg.open_cache(cache.path).listed() == []
    assert surg.export_cache(cache.path, tmp_path / "out.h5").problems == []


def test_an_export_names_the_damaged_videos_that_it_lacks(cache, tmp_path):
    (cache.features("dinov2").entries["a"].path / "times/c/0").unlink()
    surg.verify_cache(cache.path)
    (problem,) = surg.export_cache(cache.path, tmp_path / "out.h5").problems
    assert "damaged: a." in problem.message


def test_an_import_never_replaces_another_video_of_the_same_name(cache, tmp_path):
    surg.export_cache(cache.path, tmp_path / "out.h5")
    other = fill_cache(tmp_path / "other")
    other.index.put("a", {"content": "theirs", "key": "theirs"})
    with pytest.raises(SurgError, match=r"different videos under the same ids: a\."):
        surg.import_cache(other.path, tmp_path / "out.h5")
    assert surg.open_cache(other.path).keys == {"a": "theirs"}
