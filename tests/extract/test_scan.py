"""CA-Frame's rule, its shortcuts and its network."""

import json
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
from support.inception import as_input, tiny_inception, use_tiny_inception
from support.studies import errors, quarters, write_videos
from support.videos import backdrop, moving_square, write_video

from surg import extract_features
from surg.errors import SurgError
from surg.extract import scan
from surg.extract.decode import Frames, Probe
from surg.extract.hub import INCEPTION
from surg.extract.scan import Scanner, choose_scan, load_scanner, on_cpu, scan_settings


def dial(degrees):
    """Tiny frames that show an angle. Two are 0.05 apart at 18.19 degrees."""
    turns = np.radians(np.asarray(degrees, float))
    levels = np.rint(127.5 + 127 * np.stack([np.cos(turns), np.sin(turns), 0 * turns], 1))
    return np.broadcast_to(np.uint8(levels)[:, None, None], (len(turns), 224, 224, 3))


def read_dial(pixels):
    return np.float32(pixels[:, 0, 0, :2]) - 127.5


def run(pixels, scanner, batch=16, fps=25):
    index = np.arange(len(pixels))
    whole = Frames(pixels, index, index / fps)
    batches = (whole.rows(slice(at, at + batch)) for at in range(0, len(pixels), batch))
    return scanner.scan(batches, Probe(224, 224, 0, fps, len(pixels)), lambda _: None)


def dial_scanner(exact):
    return Scanner(lambda _: read_dial, "float32", exact=exact)


def plain_pool(features):
    """The paper's rule, as it is written."""
    features = features / np.linalg.norm(features, axis=1, keepdims=True)
    pool = [0]
    for t in range(1, len(features)):
        if 1 - features[t] @ features[pool[-1]] > 0.05:
            pool.append(t)
    return pool


def test_drift_counts_from_the_last_key_frame_and_the_pool_is_drawn_evenly():
    found = run(dial(5 * np.arange(181)), dial_scanner(exact=True))
    arrays = found.arrays()
    assert arrays["pool"].tolist() == list(range(0, 181, 4))
    assert arrays["selected"].tolist() == list(range(0, 181, 12))
    assert arrays["distance"][:6] == pytest.approx(
        1 - np.cos(np.radians([0, 5, 10, 15, 20, 5])), abs=2e-3
    )
    assert not found.fallback


@pytest.mark.parametrize(("keys", "fallback"), [(15, True), (16, False)])
def test_a_pool_under_sixteen_gives_way_to_uniform_sampling(keys, fallback):
    found = run(dial(30 * np.minimum(np.arange(31), keys - 1)), dial_scanner(exact=True))
    assert found.fallback == fallback
    assert found.arrays()["selected"].tolist() == list(range(0, 31, 2) if fallback else range(16))


STEPS = np.arange(400)
FOOTAGE = {
    "still stretches": np.cumsum(7.0 * (STEPS // 80 % 2)),
    "slow drift": 0.4 * STEPS,
    "cuts": 90.0 * (STEPS // 23),
    "flicker": 40.0 * (STEPS % 14 == 3),
    "a brief event": 25.0 * (STEPS == 258),
}


@pytest.mark.parametrize("kind", FOOTAGE)
def test_the_search_skips_frames_and_finds_the_same_pool(kind):
    pixels = dial(FOOTAGE[kind])
    found = run(pixels, dial_scanner(exact=False))
    assert found.key_rows.tolist() == plain_pool(read_dial(pixels))
    assert np.isnan(found.distance).mean() > 0.3


def test_a_brief_event_in_one_corner_is_seen():
    pixels = dial(np.zeros(400)).copy()
    pixels[203, :16, :16] = dial([90])[0, :16, :16]
    assert run(pixels, dial_scanner(exact=False)).key_rows.tolist() == [0, 203, 204]


@pytest.mark.parametrize("seed", range(3))
def test_the_choice_does_not_depend_on_how_frames_arrive(seed):
    rng = np.random.default_rng(seed)
    pixels = dial(np.cumsum(rng.normal(3, 3, rng.integers(301, 400))))
    one, other = (run(pixels, dial_scanner(exact=False), batch) for batch in (7, 300))
    np.testing.assert_array_equal(one.distance, other.distance)
    assert run(pixels, dial_scanner(exact=True), 7).key_rows.tolist() == plain_pool(
        read_dial(pixels)
    )


@pytest.mark.parametrize(("count", "precision"), [(300, "float32"), (301, "int8")])
def test_a_video_is_scanned_once_and_a_short_one_exactly(count, precision):
    loaded = []
    scanner = Scanner(lambda name: loaded.append(name) or read_dial, "int8", exact=False)
    found = run(dial(1.0 * STEPS[:count]), scanner)
    assert loaded == [found.precision] == [precision]


@pytest.mark.parametrize("fps", [30, 120])
def test_busy_footage_is_estimated_from_a_few_frames_a_second(fps):
    """Features that wander like real ones, three times as fast in the second half."""
    count, embedded = 45 * fps, []
    pace = np.where(np.arange(count) < count / 2, 1, 3) * 30 / fps
    angles = np.cumsum(
        np.random.default_rng(0).normal(size=(count, 200)) * np.sqrt(0.008 * pace)[:, None], axis=0
    )
    features = np.hstack([np.cos(angles), np.sin(angles)])
    pixels = dial(np.cumsum(pace))

    def embed(frames):
        embedded.extend(rows := [numbers[frame[1, 1].tobytes()] for frame in frames])
        return features[rows]

    codes = np.uint8(np.stack([*np.divmod(np.arange(count), 256), np.zeros(count)], 1))
    numbers = {code.tobytes(): row for row, code in enumerate(codes)}

    def batches():
        for at in range(0, count, 90):
            index = np.arange(at, at + 90)
            batch = pixels[index, :1].repeat(224, axis=1)
            batch[:, 1, 1] = codes[index]
            yield Frames(batch, index, index / fps)

    scanner = Scanner(lambda _: embed, "float32", exact=False)
    found = scanner.scan(batches(), Probe(224, 224, 0, fps, count), lambda _: None).arrays()
    pool = np.array(plain_pool(features))
    exact = pool[np.linspace(0, len(pool) - 1, 16).round().astype(int)]
    assert np.abs(found["selected"] - exact).mean() < 0.02 * count
    assert len(embedded) < 45 * 12


@pytest.fixture
def weights(tmp_path, monkeypatch):
    return use_tiny_inception(tmp_path, monkeypatch, try_int8=True)


def distances(one, other):
    return 1 - np.vecdot(one, other) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)


def test_the_network_is_timms_on_any_number_of_cores(weights, monkeypatch):
    pixels = np.array([backdrop(np.random.default_rng(seed), (224, 224)) for seed in range(5)])
    expected = tiny_inception()(as_input(pixels)).numpy()
    assert on_cpu.CpuInception(weights, "float32")(pixels) == pytest.approx(expected, abs=1e-3)
    features = []
    for threads in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        features.append(on_cpu.CpuInception(weights, "int8")(pixels))
    np.testing.assert_array_equal(*features)
    # A narrow random network rounds worse than the real one, most of all without VNNI.
    assert 0 < np.median(distances(features[0], expected)) < 0.02


@pytest.mark.download
def test_the_real_network_is_timms_and_int8_stays_close():
    import timm
    import torch
    from sklearn.datasets import load_sample_images

    pixels = np.array([photo[100:324, 200:424] for photo in load_sample_images().images])
    model = timm.create_model("inception_v3.tv_in1k", pretrained=True, num_classes=0).eval()
    with torch.no_grad():
        expected = model(as_input(pixels)).numpy()
    weights = INCEPTION.fetch(scan.WEIGHTS)
    assert on_cpu.CpuInception(weights, "float32")(pixels) == pytest.approx(expected, abs=1e-3)
    assert distances(on_cpu.CpuInception(weights, "int8")(pixels), expected).max() < 0.015


@pytest.mark.parametrize(
    ("trial", "precision"),
    [((0.005, 0.3), "int8"), ((0.2, 0.3), "float32"), ((0.005, 1.5), "float32")],
)
def test_int8_is_tried_once_and_taken_if_true_and_quick(weights, monkeypatch, trial, precision):
    monkeypatch.setattr(on_cpu, "_try_int8", lambda _: trial)
    assert choose_scan("cpu", exact=False) == {"precision": precision}
    monkeypatch.delattr(on_cpu, "_try_int8")
    assert choose_scan("cpu", exact=False) == {"precision": precision}
    assert choose_scan("cpu", exact=True) == {"precision": "float32"}
    assert scan_settings(exact=True) != scan_settings(exact=False)


def test_a_processor_for_which_int8_does_not_compile_scans_in_float32(weights, monkeypatch):
    compile_model = on_cpu.ov.Core.compile_model

    def without_int8(core, model, *options):
        if any(node.get_type_name() == "FakeQuantize" for node in model.get_ops()):
            raise RuntimeError("could not create a primitive descriptor")
        return compile_model(core, model, *options)

    monkeypatch.setattr(on_cpu.ov.Core, "compile_model", without_int8)
    assert choose_scan("cpu", exact=False) == {"precision": "float32"}


@pytest.mark.parametrize("device", ["cpu", "mps"])
def test_a_network_that_cannot_load_is_one_error(weights, tmp_path, monkeypatch, device):
    weights.write_bytes(weights.read_bytes()[:-100])
    monkeypatch.setattr("surg.extract.models.resolve_device", lambda _: device)
    study = write_videos(tmp_path / "study", frames=4)
    (error,) = errors(extract_features(study, [quarters(), quarters("b", 2.0)], ["ca"], exact=True))
    assert "model.safetensors" in error


def test_damaged_weights_are_an_error(weights):
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(SurgError, match="is damaged"):
        choose_scan("cpu", exact=False)


def test_a_scan_on_the_processor_loads_no_torch_and_no_telemetry(weights, tmp_path):
    script = """if True:
        import json, sys, surg
        surg.keyframes(sys.argv[1], device="cpu")
        print(json.dumps(list(sys.modules)))"""
    command = [sys.executable, "-c", script, write_video(tmp_path / "a.mp4", count=4)]
    modules = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert "openvino" in modules
    unwanted = ("torch", "timm", "av", "decord", "openvino_telemetry", "openvino.tools.ovc")
    assert not set(unwanted) & set(modules)


@pytest.mark.cuda
@pytest.mark.parametrize("exact", [True, False])
def test_a_gpu_scans_as_the_processor_does(weights, monkeypatch, exact):
    import timm
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
    model = deepcopy(tiny_inception())
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: model)
    monkeypatch.setattr(scan, "SHORT", 0)
    pixels = moving_square(40, (224, 224))
    machine = choose_scan("cuda", exact)
    found = run(pixels, load_scanner(exact, machine, "cuda"))
    expected = run(pixels, load_scanner(True, {"precision": "float32"}, "cpu"))
    assert found.precision == machine["precision"]
    first = slice(expected.key_rows[1] + 1)  # later distances depend on borderline decisions
    assert found.distance[first] == pytest.approx(expected.distance[first], abs=5e-3)


@pytest.mark.parametrize("attempt", range(4))  # one in three would meet the race
def test_threads_that_begin_together_do_not_deadlock(attempt, monkeypatch):
    script = """if True:
        import sys, numpy as np
        from surg.extract.cpu_model import CpuModel, ov
        sys.setswitchinterval(1e-6)
        row = ov.opset13.parameter([1, 4], np.uint8)
        model = CpuModel(ov.Model([ov.opset13.convert(row, np.float32)], [row]))
        assert model(np.ones((16, 4), np.uint8)).sum() == 64"""
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
