"""Every released format opens whole. The archives are synthetic; `make.py` wrote them."""

import json
import shutil
from itertools import product
from pathlib import Path

import pytest

import surg

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.zip"))


@pytest.fixture(
    params=product(ARCHIVES, ["skill", "workflow"]), ids=lambda p: f"{p[0].stem}-{p[1]}"
)
def study(request, tmp_path):
    archive, kind = request.param
    shutil.unpack_archive(archive, tmp_path)
    return tmp_path / kind


def expected(study, key):
    return json.loads((study / "expected.json").read_text())[key]


def features(cache):
    return {video: a.tolist() for video, a in surg.open_cache(cache).features("quarters").items()}


def test_the_cache_and_its_export_hold_the_same_features(study, tmp_path):
    assert not surg.verify_cache(study / "cache").problems
    assert features(study / "cache") == expected(study, "features")
    surg.import_cache(tmp_path / "imported", study / "export.h5")
    assert features(tmp_path / "imported") == expected(study, "features")


def test_the_runs_are_current_and_score_the_same(study):
    def metrics(rows):
        names = ("task", "head", "setting", "split", "part")
        return {
            (*(row[name] for name in names), metric): value
            for row in rows
            for metric, value in row["metrics"].items()
        }

    then, now = metrics(expected(study, "rows")), metrics(surg.evaluate_runs(study).to_json())
    assert then and {key: now[key] for key in then} == pytest.approx(then, abs=1e-5)


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.stem)
def test_the_saved_model_is_current(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    surg.save_model(tmp_path / "model.safetensors", tmp_path / "skill")
    assert (tmp_path / "model.safetensors").stat().st_size
