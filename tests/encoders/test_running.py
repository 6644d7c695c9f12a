"""Devices, precisions and batches."""

import numpy as np
import pytest
import torch
from support.checkpoints import BUILDERS, checkpoint
from support.encoders import FRAMES, assert_close, described, encode, with_weights
from support.studies import quarters
from torch import nn
from torch.nn import functional

from surg import device
from surg.errors import SurgError
from surg.extract.encoders import (
    cpu_kernels,
    encoder_from_module,
    find_encoder,
    load_text,
    load_vision,
    machine_choices,
    running,
)
from surg.extract.encoders.cpu_kernels import CpuKernels
from surg.extract.hub import Repo

VISION = [name for name in BUILDERS if name != "gpt2"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


def tiny(name):
    return with_weights(name, checkpoint(name))


def relative_error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


class Cramped(nn.Module):
    """Runs out of memory on more than `room` frames."""

    def __init__(self, room):
        super().__init__()
        self.room = room

    def forward(self, frames):
        if len(frames) > self.room:
            raise torch.OutOfMemoryError
        return frames[:, :, 0, 0]


class Greedy(nn.Module):
    """Asks the GPU for a tenth of its memory for each frame."""

    def forward(self, frames):
        tenth = torch.cuda.get_device_properties(frames.device).total_memory // 10
        torch.empty((len(frames), tenth), dtype=torch.uint8, device=frames.device)
        return frames[:, :, 0, 0]


def as_encoder(module):
    return encoder_from_module("mine", module, normalisation="half")


def test_a_requested_gpu_that_is_absent_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert device.resolve_device("auto") == "cpu"
    for name in ("cuda", "mps"):
        with pytest.raises(SurgError, match=f"--device {name}: torch sees no"):
            device.resolve_device(name)
    with pytest.raises(SurgError, match="Did you mean 'cpu'"):
        device.resolve_device("CPU")


def test_auto_takes_a_gpu_that_torch_sees(monkeypatch):
    monkeypatch.setattr(device, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert device.resolve_device("auto") == "cuda"


def test_reduced_precision_is_for_measured_weights_on_quick_hardware(monkeypatch, tmp_path):
    def chosen(encoder, on="cpu", exact=False):
        return machine_choices(encoder, on, exact)["precision"]

    monkeypatch.setattr(Repo, "commit", lambda *_: "commit")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (8, 0))
    monkeypatch.setattr(running, "fast_bfloat16", lambda _: True)
    dinov2 = find_encoder("dinov2")
    assert (chosen(dinov2), chosen(dinov2, "cuda")) == ("bfloat16", "float16")
    assert chosen(find_encoder("dinov2", "facebook/dinov2-small")) == "bfloat16"
    unmeasured = [
        tiny("dinov2"),
        find_encoder("dinov2", "facebook/dinov2-base"),
        find_encoder("dinov3"),
        described(tmp_path, 'normalisation = "half"', "dinov2"),
    ]
    assert {chosen(encoder, on) for encoder in unmeasured for on in ("cpu", "cuda")} == {"float32"}
    assert chosen(find_encoder("vjepa2")) == chosen(dinov2, exact=True) == "float32"
    asked = described(tmp_path, 'precision = "float16"', "videomae")
    assert (chosen(asked), chosen(asked, exact=True)) == ("float16", "float32")
    monkeypatch.setattr(running, "fast_bfloat16", lambda _: False)
    assert chosen(dinov2) == "float32"


@pytest.mark.parametrize("name", VISION)
def test_any_processor_can_add_to_features_begun_in_reduced_precision(name, monkeypatch):
    exact = encode(tiny(name))
    assert 1e-4 < relative_error(encode(tiny(name), precision="bfloat16"), exact) < 0.03
    monkeypatch.setattr(cpu_kernels, "fast_bfloat16", lambda _: False)
    assert 1e-4 < relative_error(encode(tiny(name), precision="bfloat16"), exact) < 0.03
    assert 1e-5 < relative_error(encode(tiny(name), precision="float16"), exact) < 0.004


def test_the_patch_embedding_is_never_rounded():
    patches = as_encoder(nn.Sequential(nn.Conv2d(3, 4, 112, 112), nn.Flatten()))
    assert_close(encode(patches, precision="bfloat16"), encode(patches), 1e-6)


def test_features_do_not_depend_on_the_batch():
    vision = load_vision(tiny("dinov2"), "cpu", {"precision": "float32"})
    whole = vision(FRAMES)
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(16)[: 3 + 4 * seed]
        assert_close(vision(FRAMES[order]), whole[order], 1e-5)


def test_kernels_follow_slices_of_a_weight_and_weights_made_on_the_fly():
    layer, rows = nn.Linear(8, 12), torch.randn(2, 5, 8)

    def products():
        made = [functional.linear(rows, layer.weight * gain) for gain in (1, 2, 3)]
        return made + [functional.linear(rows, part) for part in layer.weight.chunk(3)]

    with torch.no_grad():
        expected = products()
        with CpuKernels(layer, torch.float32):
            torch.testing.assert_close(products(), expected)


@pytest.mark.parametrize(
    "options", [{}, {"scale": 0.1}, {"is_causal": True}, {"attn_mask": torch.eye(400) > 0}]
)
def test_reduced_attention_agrees_with_torchs_even_on_large_scores(options):
    query, key, value = torch.randn(3, 2, 5, 400, 16, generator=torch.Generator().manual_seed(0))
    expected = functional.scaled_dot_product_attention(query, key + 4, value, **options)
    with torch.autocast("cpu", torch.bfloat16), CpuKernels(nn.Identity(), torch.bfloat16):
        found = functional.scaled_dot_product_attention(query, key + 4, value, **options)
    assert relative_error(found.float().numpy(), expected.numpy()) < 0.02


def test_the_batch_shrinks_until_it_fits(caplog):
    assert_close(encode(as_encoder(Cramped(1))), encode(as_encoder(Cramped(99))))
    assert caplog.text.count("ran out of memory") == 2
    with pytest.raises(SurgError, match="even one item at a time"):
        encode(as_encoder(Cramped(0)))


def test_values_that_are_not_finite_are_refused():
    overflowing = nn.Sequential(Cramped(99), nn.Linear(3, 2))
    nn.init.constant_(overflowing[1].weight, 6e4)
    assert np.isfinite(encode(as_encoder(overflowing))).all()
    with pytest.raises(SurgError, match=r"not finite.*--exact"):
        encode(as_encoder(overflowing), precision="float16")


@pytest.mark.cuda
@needs_gpu
@pytest.mark.parametrize("name", VISION)
def test_a_gpu_agrees_with_the_processor(name):
    exact = encode(tiny(name))
    for precision, limit in {"float32": 1e-4, "float16": 0.005, "bfloat16": 0.04}.items():
        assert relative_error(encode(tiny(name), device="cuda", precision=precision), exact) < limit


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
