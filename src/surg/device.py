"""Where a model runs. The processor is chosen without importing torch where that is certain."""

import ctypes.util
import os
import platform
import shutil
import subprocess
import sys
import warnings
from functools import cache

from surg.errors import SurgError, unknown
from surg.progress import log

DEVICES = ("auto", "cpu", "cuda", "mps")

_BUILDS = "https://pytorch.org/get-started/locally"
# Later releases have no build for CUDA 12, and CUDA 13 dropped the cards before Turing.
_OLDER_BUILD = "torch 2.14 built for CUDA 12.6 (docs/cluster.md has the command)"
# By torch's words for the cause.
_REMEDIES = {
    "not compiled with CUDA": f"Install a CUDA build of torch ({_BUILDS})",
    "driver on your system is too old": f"Update NVIDIA's driver, or install {_OLDER_BUILD}",
    "no kernel image": "This torch was not built for that card. A new card needs a newer torch, "
    f"and a V100 or GTX 10 needs {_OLDER_BUILD}",
    "out of memory": "Close other programs that use it",
}
_OTHERWISE = {
    "cuda": "Check that `nvidia-smi` lists a GPU, and CUDA_VISIBLE_DEVICES",
    "mps": "Apple's GPU needs a Mac with Apple silicon and an arm64 Python",
}


@cache  # tried once, before any other thread uses the device
def resolve_device(device: str = "auto") -> str:
    """Return "cpu", "cuda" or "mps". A GPU that was asked for and does not work is an error."""
    if device not in DEVICES:
        raise unknown("device", device, DEVICES)
    if device == "cpu" or (device == "auto" and not may_have_gpu()):
        return "cpu"
    gpu = device if device != "auto" else "mps" if sys.platform == "darwin" else "cuda"
    fault = _try(gpu)
    if fault is None:
        return gpu
    remedy = next((_REMEDIES[words] for words in _REMEDIES if words in fault), _OTHERWISE[gpu])
    if device != "auto":
        raise SurgError(
            f"--device {device}: torch cannot use the GPU ({fault}). {remedy}, or use --device cpu."
        )
    if card := _nvidia_card():
        log.warning(
            "Using the processor, as torch cannot use the %s (%s). %s.", card, fault, remedy
        )
    return "cpu"


def fast_bfloat16(device: str) -> bool:
    """Has the device instructions for bfloat16 products?"""
    import torch

    if device == "cuda":
        return torch.cuda.get_device_capability()[0] >= 8
    if device != "cpu" or not hasattr(torch.cpu, "get_capabilities"):  # an older torch does not say
        return False
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def is_out_of_memory(error: Exception) -> bool:
    """Of a GPU. Apple's raises a plain RuntimeError, and so do some of CUDA's libraries."""
    phrases = ("OutOfMemoryError", "out of memory", "Invalid buffer size", "_STATUS_ALLOC_FAILED")
    return isinstance(error, RuntimeError) and any(phrase in repr(error) for phrase in phrases)


def _try(gpu: str) -> str | None:
    """Why a convolution fails there. torch also calls a card available that it cannot run."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            if gpu == "cuda" and "LOCAL_RANK" in os.environ:  # torchrun's keep off the first card
                gpu += f":{int(os.environ['LOCAL_RANK']) % max(1, torch.cuda.device_count())}"
            ones = torch.ones(1, 1, 2, 2, device=gpu)
            torch.conv2d(ones, ones).item()
    except Exception as error:  # of four kinds, by the cause
        return str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
    return None


def _nvidia_card() -> str | None:
    """The name of a card that the driver lists, unless the user has hidden them all."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        listed = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True)
    except OSError, subprocess.SubprocessError:
        return None
    return listed.stdout.partition("\n")[0].strip()


def may_have_gpu() -> bool:
    """False spares the two seconds that torch takes to import."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    return bool(
        "CUDA_VISIBLE_DEVICES" in os.environ
        or shutil.which("nvidia-smi")
        or shutil.which("rocm-smi")
        or ctypes.util.find_library("nvcuda" if sys.platform == "win32" else "cuda")
    )
