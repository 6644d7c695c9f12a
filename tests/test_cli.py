"""The commands as a user types them, on synthetic videos and a tiny encoder."""

import json
import shutil
import socket

import pytest
from support.checkpoints import checkpoint
from support.studies import write_videos
from typer.testing import CliRunner

from surg.cli import app

SHEET = "video,trainee,flow\n" + "".join(f"v{n},t{n // 2},{1 + n % 5}\n" for n in range(12))


def surg(*words, status=0):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def extract(*words, status=0):
    tiny = ["--backbone", "resnet50", "--weights", checkpoint("resnet50"), "--sampler", "uniform"]
    return surg("extract", *tiny, *words, status=status)


@pytest.fixture(scope="module")
def extracted(tmp_path_factory):
    folder = write_videos(tmp_path_factory.mktemp("study"), 12, frames=4)
    (folder / "ratings.csv").write_text(SHEET)
    extract("--study", folder)
    return folder


@pytest.fixture
def study(extracted, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(extracted, tmp_path / "study"))
    return tmp_path / "study"


def test_from_videos_to_a_score(study):
    assert json.loads(surg("check", "--json").stdout)["targets"]["v3"] == [4]
    surg("train-heads", "--epochs", 2)
    rows = json.loads(surg("evaluate", "--report", "--json").stdout)
    assert {row["head"] for row in rows} == {"paper", "auto", "mean", "duration"}
    assert "resnet50" in (study / "report.html").read_text(encoding="utf-8")
    (scored,) = json.loads(surg("predict", "videos/v0.mp4", "--json").stdout)
    assert 1 <= scored["scores"]["flow"]["low"] <= scored["scores"]["flow"]["high"] <= 5


def test_a_colleague_needs_only_the_export_and_the_sheet(study, tmp_path, monkeypatch):
    def results(*where):
        surg("train-heads", "--fold", 3, "--epochs", 2, *where)
        return [row["metrics"] for row in json.loads(surg("evaluate", "--json", *where).stdout)]

    other = tmp_path / "colleague"
    surg("cache", "export", "out.h5")
    surg("cache", "import", "out.h5", "--study", other)
    shutil.copy("ratings.csv", other)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))
    assert results("--study", other) == results() != []


def test_each_fault_is_named_and_the_good_videos_are_cached(study):
    (study / "videos/broken.mp4").write_bytes(b"no video")
    write_videos(study, 13, frames=4)
    (study / "ratings.csv").write_text(SHEET + "v12,t6,6\nabsent,t6,2\n")
    result = extract(status=1)
    assert "13 of 14 videos cached, 1 of them new" in result.stdout
    for fault in "broken.mp4", "'absent'", "row 14":
        assert fault in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["extract", "--backbone", "vjepa"], "Did you mean 'vjepa2'"),
        (["extract", "--sampler", "even"], "ca, uniform"),
        (["extract", "--backbone", "dinov2", "--backbone", "clip", "--name", "x"], "one backbone"),
        (["evaluate"], "surg train-heads"),
        (["cache", "ls", "--study", "elsewhere"], "no cache"),
        (["cache", "import", "ratings.csv"], "not written by"),
    ],
)
def test_a_mistake_gets_a_message(study, words, message):
    result = surg(*words, status=1)
    assert message in result.stderr
    assert result.stdout == ""


def test_an_unknown_setting_is_refused(study):
    (study / "surg.toml").write_text("[video]\ncorp = [0, 0, 1, 1]")
    assert "video.corp: no such setting" in surg("check", status=1).stderr


def test_ctrl_c_says_how_to_go_on(study, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("surg.extract_features", interrupted)
    assert "run the command again" in surg("extract", status=130).stderr
