"""A stand-in for the scan's network, so that tests download nothing."""

from functools import cache

import numpy as np
from support.videos import backdrop

from surg.extract.hub import INCEPTION


@cache
def tiny_inception(narrowing=16):
    """timm's InceptionV3 with fewer channels, random filters and true batch-norm statistics."""
    import timm
    import torch

    with torch.device("meta"):
        model = timm.create_model("inception_v3", num_classes=0)
    rng = np.random.default_rng(0)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        for name, block in [pair for pair in model.named_modules() if hasattr(pair[1], "bn")]:
            conv = block.conv
            inputs = 3 if conv.in_channels == 3 else conv.in_channels // narrowing
            outputs = conv.out_channels // narrowing
            block.conv = torch.nn.Conv2d(
                inputs, outputs, conv.kernel_size, conv.stride, conv.padding, bias=False
            )
            block.bn = type(block.bn)(outputs, eps=block.bn.eps, momentum=1.0)
            # Mostly linear, or every frame would be a key frame; sparse at the end, or none would.
            block.bn.bias.uniform_(*((-2.0, -0.5) if name.startswith("Mixed_7c") else (0.5, 1.5)))
        model.train()(as_input(np.array([backdrop(rng, (224, 224)) for _ in range(8)])))
    return model.eval().requires_grad_(False)


def as_input(pixels):
    import torch

    return torch.from_numpy(pixels.astype(np.float32) / 127.5 - 1).permute(0, 3, 1, 2)


def use_tiny_inception(folder, monkeypatch, *, try_int8=False):
    """Put the stand-in in a hub cache at `folder`, for this process and those that it starts.

    The trial of int8 takes longer than most scans here, so this process leaves it out unless asked.
    """
    import huggingface_hub.constants
    from safetensors.torch import save_file

    hub = folder / "hub"
    snapshot = hub / f"models--{INCEPTION.id.replace('/', '--')}/snapshots/{INCEPTION.revision}"
    if not snapshot.exists():
        snapshot.mkdir(parents=True)
        save_file(tiny_inception().state_dict(), snapshot / "model.safetensors")
    monkeypatch.setenv("HF_HUB_CACHE", str(hub))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(hub))
    if not try_int8:
        monkeypatch.setattr("surg.extract.scan.on_cpu.quickest_precision", lambda _: "float32")
    return snapshot / "model.safetensors"
