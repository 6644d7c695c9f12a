"""Devices, precisions and batches."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support.checkpoints import BUILDERS, checkpoint
from support.encoders import FRAMES, assert_close, encode, with_weights
from support.studies import extract, quarters, write_videos
from support.videos import decoded
from torch import nn

from surg import open_cache
from surg.errors import SurgError
from surg.extract import cpu_model, models
from surg.extract.encoders import (
    converted,
    encoder_from_module,
    load_text,
    load_vision,
    loading,
    precision,
    running,
)
from surg.extract.encoders.encoder import require_finite

VISION = [name for name in BUILDERS if name != "gpt2"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


def tiny(name):
    return with_weights(name, checkpoint(name))


def relative_error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


class Cramped(nn.Module):
    """Runs out of memory on more than `room` frames."""

    def __init__(self, room, lack=None):
        super().__init__()
        self.room, self.lack = room, lack

    def forward(self, frames):
        if len(frames) > self.room:
            raise self.lack
        return frames[:, :, 0, 0]


class Greedy(nn.Module):
    """Asks the GPU for a tenth of its memory for each frame."""

    def forward(self, frames):
        tenth = torch.cuda.get_device_properties(frames.device).total_memory // 10
        torch.empty((len(frames), tenth), dtype=torch.uint8, device=frames.device)
        return frames[:, :, 0, 0]


def as_encoder(module):
    return encoder_from_module("mine", module, normalisation="half")


def test_reduced_precision_is_tried_where_it_is_quick(monkeypatch):
    for generation, expected in {6: [], 7: ["float16"], 9: ["float16", "bfloat16"]}.items():
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda g=generation: (g, 0))
        assert precision.quick_precisions(tiny("videomae"), "cuda") == expected
    monkeypatch.setattr(cpu_model, "has_bfloat16", lambda: True)
    assert precision.quick_precisions(tiny("dinov2"), "cpu") == []  # too small to gain
    monkeypatch.setattr(loading, "WORTH_CONVERTING", 0)
    assert precision.quick_precisions(tiny("dinov2"), "cpu") == ["bfloat16"]


@pytest.mark.parametrize(
    ("float16", "bfloat16", "expected"),
    [
        (0.1, 0.1, {"precision": "float16", "error": 0.025}),
        (np.inf, 0.16, {"precision": "bfloat16", "error": 0.04}),
        (0.21, 0.3, {"precision": "float32"}),
    ],
)
def test_a_precision_is_safe_if_its_error_is_small_beside_the_frames_distances(
    float16, bfloat16, expected
):
    points = np.array([[0.0, 0], [3, 0], [0, 4]])  # 3, 4 and 5 apart
    shifts = {"float32": 0, "float16": float16, "bfloat16": bfloat16}

    def load(name):
        return lambda x: require_finite(tiny("dinov2"), x + np.array([shifts[name], 0]))

    assert precision.safe_precision(["float16", "bfloat16"], load, points) == expected
    assert precision.safe_precision(["float16"], load, 0 * points) == {"precision": "float32"}


def test_a_set_records_the_precision_that_its_own_frames_allowed(tmp_path, monkeypatch):
    tried = []

    def load(encoder, device, machine):
        vision = load_vision(encoder, device, {"precision": "float32"})
        shift = {"float32": 0, "float16": 10, "bfloat16": 1e-4}[machine["precision"]]

        def rounded(pixels):
            tried.append(pixels)
            return vision(pixels) + np.float32(shift)

        rounded.batch_size = 16
        return rounded

    monkeypatch.setattr(models, "quick_precisions", lambda *_: ["float16", "bfloat16"])
    monkeypatch.setattr(models, "load_vision", load)
    write_videos(tmp_path)
    (tmp_path / "videos/v0.mp4").write_bytes(b"not a video")
    extract(tmp_path)
    machine = open_cache(tmp_path / "cache").find("features", "quarters").attrs["machine"]
    assert machine["precision"] == "bfloat16" and 0 < machine["error"] < 0.01
    first_frames = [decoded(tmp_path / f"videos/v{n}.mp4").pixels[0] for n in (1, 2)]
    assert all(any((frame == first).all() for frame in tried[0]) for first in first_frames)


def test_a_processor_adds_to_features_of_a_precision_that_it_lacks_in_float32(monkeypatch):
    exact = encode(tiny("dinov2"))
    monkeypatch.setattr(running, "fast_bfloat16", lambda _: True)
    assert 1e-4 < relative_error(encode(tiny("dinov2"), precision="bfloat16"), exact) < 0.03
    monkeypatch.setattr(running, "fast_bfloat16", lambda _: False)
    for lacking in ("bfloat16", "float16"):
        np.testing.assert_array_equal(encode(tiny("dinov2"), precision=lacking), exact)


@pytest.fixture
def converting(tmp_path, monkeypatch):
    """Even tiny networks are converted, into the folder that this gives."""
    monkeypatch.setattr(loading, "WORTH_CONVERTING", 0)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path)
    return tmp_path / "encoders"


@pytest.mark.parametrize("name", VISION)
def test_a_converted_copy_gives_torchs_features(name, request):
    expected = encode(tiny(name))
    folder = request.getfixturevalue("converting")
    assert_close(encode(tiny(name)), expected)
    assert len(list(folder.iterdir())) == 1


def test_a_copy_is_kept_until_it_is_damaged_or_crowded_out(converting, monkeypatch):
    expected = encode(tiny("resnet50"))
    [weights] = converting.glob("*/model.bin")
    with monkeypatch.context() as patch:
        patch.setattr(loading, "load_network", lambda *_: pytest.fail("torch's was loaded"))
        np.testing.assert_array_equal(encode(tiny("resnet50")), expected)
    weights.write_bytes(bytes(weights.stat().st_size))
    np.testing.assert_array_equal(encode(tiny("resnet50")), expected)
    monkeypatch.setattr("surg.extract.kept_models.KEPT", 1)
    encode(tiny("dinov2"))
    assert len(list(converting.iterdir())) == 1 and not weights.exists()


def test_a_copy_that_computes_something_else_is_not_used(converting, monkeypatch, caplog):
    monkeypatch.setattr(converted, "MAX_ERROR", 0)
    caplog.set_level("INFO", "surg")
    assert encode(tiny("dinov2")).shape[0] == 16
    assert "stays in torch" in caplog.text and not converting.exists()


def test_the_patch_embedding_is_never_rounded(monkeypatch):
    monkeypatch.setattr(running, "fast_bfloat16", lambda _: True)
    patches = as_encoder(nn.Sequential(nn.Conv2d(3, 4, 112, 112), nn.Flatten()))
    assert_close(encode(patches, precision="bfloat16"), encode(patches), 1e-6)


def test_features_do_not_depend_on_the_batch():
    vision = load_vision(tiny("dinov2"), "cpu", {"precision": "float32"})
    whole = vision(FRAMES)
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(16)[: 3 + 4 * seed]
        assert_close(vision(FRAMES[order]), whole[order], 1e-5)


@pytest.mark.parametrize(
    "lack",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
        RuntimeError("MPS backend out of memory (MPS allocated: 5.56 GB, max allowed: 6.80 GB)."),
        RuntimeError("Invalid buffer size: 19.38 GiB"),  # also MPS
    ],
)
def test_the_batch_shrinks_until_it_fits(caplog, lack):
    assert_close(encode(as_encoder(Cramped(1, lack))), encode(as_encoder(Cramped(99))))
    assert caplog.text.count("ran out of memory") == 2
    with pytest.raises(SurgError, match="even one item at a time"):
        encode(as_encoder(Cramped(0, lack)))


def test_two_threads_never_share_the_device_or_let_tf32_in():
    inside, seen = [], set()

    class Watchful(nn.Module):
        def watch(self):
            inside.append(self)
            time.sleep(0.005)
            seen.add(len(inside))
            inside.remove(self)

        def _apply(self, *_, **__):  # how weights are moved to a device
            self.watch()
            return self

        def forward(self, frames):
            self.watch()
            assert not torch.backends.cudnn.allow_tf32
            return frames[:, :, 0, 0]

    def texts():
        model = Watchful()
        running.text_runner(quarters(), model, lambda *_: model(torch.ones(1, 3, 1, 1)), "cpu")("a")

    def frames():
        running.VisionRunner(quarters(), Watchful(), "cpu", "float32")(FRAMES)

    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(frames) for _ in range(3)]
        for call in [*calls, pool.submit(texts)]:
            call.result()
    assert seen == {1}
    assert torch.backends.cudnn.allow_tf32  # torch's default is back


def test_values_that_are_not_finite_are_refused():
    overflowing = nn.Sequential(Cramped(99), nn.Linear(3, 2))
    nn.init.constant_(overflowing[1].weight, 3e38)
    with pytest.raises(SurgError, match=r"not finite.*--exact"):
        encode(as_encoder(overflowing))


@pytest.mark.cuda
@needs_gpu
@pytest.mark.parametrize("name", VISION)
def test_a_gpu_agrees_with_the_processor(name):
    exact = encode(tiny(name))
    for dtype, limit in {"float32": 1e-4, "float16": 0.005, "bfloat16": 0.04}.items():
        assert relative_error(encode(tiny(name), device="cuda", precision=dtype), exact) < limit


@pytest.mark.cuda
@needs_gpu
@pytest.mark.parametrize("name", ["gpt2", "clip"])
def test_a_gpu_agrees_on_texts(name):
    texts = ["Tidy.", "Slow, and the needle slipped."]
    assert_close(load_text(tiny(name), "cuda", {})(texts), load_text(tiny(name), "cpu", {})(texts))


@pytest.mark.cuda
@needs_gpu
def test_copies_that_overlap_with_the_work_keep_their_order():
    order = np.random.default_rng(0).integers(0, 16, 700)
    expected = encode(tiny("dinov2"))[order]
    assert_close(encode(tiny("dinov2"), FRAMES[order], device="cuda"), expected, 1e-3)


@pytest.mark.cuda
@needs_gpu
def test_a_gpu_that_really_runs_out_of_memory_goes_on(caplog):
    assert_close(encode(as_encoder(Greedy()), device="cuda"), encode(as_encoder(Cramped(99))))
    assert "ran out of memory" in caplog.text
    torch.cuda.empty_cache()


def test_threads_keep_within_a_containers_quota(monkeypatch):
    lowered = []
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("dask.system.CPU_COUNT", 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(torch, "set_num_threads", lowered.append)
    encode(quarters())
    assert lowered == [2]
