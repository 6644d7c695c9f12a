"""Choosing a device, with stand-ins that fail in torch's own words."""

import os
import sys

import pytest
import torch

from surg.device import resolve_device
from surg.errors import SurgError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="stands in for Linux's tools")

OLD_CARD = RuntimeError(
    "CUDA error: no kernel image is available for execution on the device\n"
    "CUDA kernel errors might be asynchronously reported at some other API call"
)
OLD_DRIVER = RuntimeError(
    "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU "
    "driver by downloading and installing a new version"
)
CPU_WHEEL = AssertionError("Torch not compiled with CUDA enabled")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Gives the machine a card, on which torch raises `fault`. Returns the devices tried."""
    ones, tried = torch.ones, []

    def install(fault, listing="echo Tesla V100"):
        def on_card(*shape, device):
            tried.append(device)
            if fault:
                raise fault
            return ones(*shape)

        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{listing}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: fault in (None, OLD_CARD))
        monkeypatch.setattr(torch, "ones", on_card)
        return tried

    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    resolve_device.cache_clear()
    yield install
    resolve_device.cache_clear()


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [(OLD_CARD, "torch 2.14"), (OLD_DRIVER, "Update NVIDIA's driver"), (CPU_WHEEL, "a CUDA build")],
)
def test_a_card_that_torch_cannot_run_is_named_once_with_a_remedy(machine, caplog, fault, remedy):
    machine(fault)
    assert resolve_device("auto") == resolve_device("auto") == "cpu"
    (said,) = caplog.messages
    assert "Tesla V100" in said and remedy in said and "\n" not in said
    with pytest.raises(SurgError, match=f"--device cuda: .*{remedy}"):
        resolve_device("cuda")


@pytest.mark.parametrize("hidden", [False, True])
def test_nothing_is_said_of_a_card_that_is_absent_or_hidden(machine, caplog, monkeypatch, hidden):
    machine(CPU_WHEEL, "echo Tesla V100" if hidden else "echo No devices were found; exit 6")
    if hidden:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert resolve_device("auto") == "cpu"
    assert caplog.messages == []


def test_auto_takes_a_card_that_works_and_each_process_tries_its_own(machine, monkeypatch):
    tried = machine(None)
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert resolve_device("auto") == "cuda"
    assert tried == ["cuda:1"]


def test_an_absent_or_misspelt_device_is_an_error():
    with pytest.raises(SurgError, match=r"--device mps: .*Apple silicon"):
        resolve_device("mps")
    with pytest.raises(SurgError, match="Did you mean 'cpu'"):
        resolve_device("CPU")
