"""Ctrl-C, kills and full disks."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest
from support.caches import fill_cache
from typer.testing import CliRunner

import surg
from surg import files
from surg.cache import hdf5
from surg.cli import app

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and limits")

FEATURES = {f"v{number}": np.ones((16, 5), "float32") for number in range(6)}
PIXELS = {video: np.ones((16, 16, 16, 3), "uint8") for video in FEATURES}


@pytest.fixture
def cache(tmp_path):
    return fill_cache(tmp_path / "study", FEATURES, pixels=PIXELS).path


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # as in a terminal
    yield
    signal.signal(signal.SIGINT, before)


def python(program, *arguments, within=(), **options):
    command = [*within, sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def press():
    signal.raise_signal(signal.SIGINT)


def in_a_finaliser():
    type("Doomed", (), {"__del__": lambda _: press()})()


def under_a_bare_except():
    with suppress(BaseException):
        press()


def in_an_extensions_import():
    try:
        press()
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None


@pytest.mark.filterwarnings("error")  # pytest warns of an exception that Python would print
@pytest.mark.parametrize("mishap", [in_a_finaliser, under_a_bare_except, in_an_extensions_import])
def test_ctrl_c_stops_a_command_wherever_it_lands(ctrl_c, monkeypatch, mishap):
    def command(_):
        mishap()
        for _ in range(1000):
            time.sleep(0.005)
        finished.append(True)

    finished = []
    monkeypatch.setattr(surg, "verify_cache", command)
    result = CliRunner().invoke(app, ["cache", "verify"], catch_exceptions=False)
    assert (result.exit_code, finished) == (130, [])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_ends_an_export_and_keeps_the_earlier_one(cache, ctrl_c, monkeypatch):
    out, export_entry, entries = cache.parent / "out.h5", hdf5._export_entry, []
    surg.export_cache(cache, out)
    earlier = out.read_bytes()

    def interrupted(*arguments):
        if not entries:
            os.kill(os.getpid(), signal.SIGINT)
        entries.append(time.sleep(0.1))
        export_entry(*arguments)

    monkeypatch.setattr(hdf5, "_export_entry", interrupted)
    with pytest.raises(KeyboardInterrupt):
        surg.export_cache(cache, out, pixels=True)
    assert len(entries) < 12
    assert out.read_bytes() == earlier and not list(cache.parent.rglob(".partial*"))


def test_an_export_that_fills_the_disk_at_any_point_fails_cleanly(cache, tmp_path):
    program = """if True:
        import os, resource, sys, surg
        cache, out = sys.argv[1:]
        surg.export_cache(cache, out, pixels=True)
        size = os.path.getsize(out)
        os.remove(out)
        for limit in [*range(500, size, size // 12), size - 1]:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            try:
                print(surg.export_cache(cache, out, pixels=True))
            except OSError as error:
                print(error.errno, error.filename)"""
    done = python(program, cache, tmp_path / "out.h5")
    assert (done.returncode, done.stderr) == (0, "")
    assert set(done.stdout.splitlines()) == {f"{errno.EFBIG} {tmp_path / 'out.h5'}"}
    assert os.listdir(tmp_path) == ["study"]  # noqa: PTH208


def test_gc_finds_the_pixels_of_a_killed_export_in_any_folder(cache, tmp_path):
    program = """if True:
        import os, sys, surg.cache.hdf5 as hdf5
        hdf5._export_entry = lambda *_: os._exit(9)
        hdf5.export_cache(sys.argv[1], "far/out.h5", pixels=True)"""
    python(program, cache, cwd=tmp_path)
    (left,) = (tmp_path / "far").iterdir()
    assert str(left) in str(surg.collect_garbage(cache, ["frames"]))
    surg.collect_garbage(cache, ["frames"], yes=True)
    assert not list(tmp_path.rglob(".partial*"))


def test_writing_clears_what_killed_commands_left_and_nothing_else(tmp_path, monkeypatch):
    program = """if True:
        import os, pathlib, surg.files as files
        with files.new_file(pathlib.Path("a.png")) as draft, files.scratch_folder() as folder:
            draft.touch(), (folder / "pixels").touch(), os._exit(9)"""
    (temporary := tmp_path / "tmp").mkdir()
    python(program, cwd=tmp_path, env=os.environ | {"TMPDIR": str(temporary)})
    assert len(list(tmp_path.rglob(".partial*"))) == 2
    (users := tmp_path / ".partial-notes-2020-01").touch()
    os.utime(users, (0, 0))
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    with files.scratch_folder() as live, files.scratch_folder():
        assert live.stat().st_mode & 0o777 == 0o700
        files.write_json(tmp_path / "b.json", 1)
    assert list(tmp_path.rglob(".partial*")) == [users]


def test_a_container_with_the_same_host_name_leaves_live_drafts_alone(tmp_path):
    container = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or python("", within=container).returncode:
        pytest.skip("needs Linux's namespaces")
    program = "import pathlib, surg.files as files; files.write_json(pathlib.Path('b.json'), 1)"
    with files.new_folder(tmp_path / "live") as draft:
        python(program, within=container, cwd=tmp_path, check=True)
        assert draft.exists()
