"""Where a model runs. The processor is chosen without importing torch where that is certain."""

import ctypes.util
import os
import platform
import shutil
import sys

from surg.errors import SurgError, unknown

DEVICES = ("auto", "cpu", "cuda", "mps")

_ABSENT = {
    "cuda": "torch sees no NVIDIA GPU. Check that `nvidia-smi` lists one and that torch is a CUDA "
    "build (https://pytorch.org/get-started)",
    "mps": "torch sees no Apple GPU. That needs a Mac with Apple silicon and an arm64 Python",
}


def resolve_device(device: str = "auto") -> str:
    """Return "cpu", "cuda" or "mps". A GPU that was asked for and is absent is an error."""
    if device not in DEVICES:
        raise unknown("device", device, DEVICES)
    if device == "cpu" or (device == "auto" and not _may_have_gpu()):
        return "cpu"
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if device == "auto":
        return next((name for name, there in present.items() if there), "cpu")
    if not present[device]:
        raise SurgError(f"--device {device}: {_ABSENT[device]}, or use --device cpu.")
    return device


def fast_bfloat16(device: str) -> bool:
    """Has the device instructions for bfloat16 products?"""
    import torch

    if device == "cuda":
        return torch.cuda.get_device_capability()[0] >= 8
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _may_have_gpu() -> bool:
    """False spares the two seconds that torch takes to import."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    return bool(
        "CUDA_VISIBLE_DEVICES" in os.environ
        or shutil.which("nvidia-smi")
        or shutil.which("rocm-smi")
        or ctypes.util.find_library("nvcuda" if sys.platform == "win32" else "cuda")
    )
