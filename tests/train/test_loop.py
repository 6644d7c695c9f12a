import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from surg.errors import SurgError
from surg.loop import Engine, Training, cosine, fit, shuffled
from surg.loop.processes import Processes, join_processes

CPU = Engine(Processes(torch.device("cpu")), "float32")
X = torch.randn(22, 3, 2, 2, generator=torch.Generator().manual_seed(0))
Y = X.sum((1, 2, 3))[:, None]


class Killed(Exception):
    pass


def training(noisy=False, device="cpu", **changes):
    torch.manual_seed(1)
    noise = [nn.BatchNorm2d(4), nn.Dropout(0.3)] if noisy else []
    model = nn.Sequential(nn.Conv2d(3, 4, 2), *noise, nn.Flatten(), nn.Linear(4, 1))
    model.to(device, memory_format=torch.channels_last)
    x, y = X.to(device), Y.to(device)

    @torch.no_grad()
    def validate(epoch):
        return {"error": (model(x) - y).square().mean().item()}

    planned = Training(
        "test",
        model,
        torch.optim.Adam(model.parameters(), 0.05, fused=True),
        epochs=3,
        batches=shuffled(np.arange(22), 8, seed=0),
        load=lambda items, epoch: (x[items], y[items]),
        loss=lambda model, batch, epoch: (model(batch[0]) - batch[1]).square().sum(),
        validate=validate,
        keep={"error": "lowest"},
    )
    return replace(planned, **changes)


def killed_at(planned, call):
    calls = iter(range(call))

    def loss(*arguments):
        if next(calls, None) is None:
            raise Killed
        return planned.loss(*arguments)

    return replace(planned, loss=loss)


def weights(model):
    return torch.cat([tensor.flatten().float() for tensor in model.state_dict().values()])


@pytest.mark.parametrize("micro_batch", [None, 3])
def test_equals_a_plain_loop_with_schedule_clipping_and_average(micro_batch):
    plain = training()
    optimiser = torch.optim.SGD(plain.model.parameters(), 0.1)
    average = weights(plain.model)
    for step, items in enumerate(items for epoch in range(3) for items in plain.batches(epoch)):
        optimiser.param_groups[0]["lr"] = 0.1 * (1 - (step + 0.5) / 9)
        optimiser.zero_grad()
        nn.functional.mse_loss(plain.model(X[items]), Y[items]).backward()
        nn.utils.clip_grad_norm_(plain.model.parameters(), 6.0)
        optimiser.step()
        average = 0.8 * average + 0.2 * weights(plain.model)

    ours = training(mean=True, schedule=lambda done: 1 - done, clip_norm=6.0, average_decay=0.8)
    ours = replace(ours, optimiser=torch.optim.SGD(ours.model.parameters(), 0.1))
    state = fit(ours, replace(CPU, micro_batch=micro_batch, readers=2))
    torch.testing.assert_close(weights(ours.model), weights(plain.model))
    with state.averaged():
        torch.testing.assert_close(weights(ours.model), average)


def check_resumption(folder, engine, call):
    options = {"average_decay": 0.7, "schedule": cosine(), "device": engine.device}
    whole = training(noisy=True, **options)
    expected = fit(whole, engine)
    options |= {"folder": folder, "save_minutes": 0}
    with pytest.raises(Killed):
        fit(killed_at(training(noisy=True, **options), call), engine)
    resumed = training(noisy=True, **options)
    state = fit(killed_at(resumed, 9 - call), engine)  # no step is done twice
    assert state.history == expected.history
    assert torch.equal(weights(resumed.model), weights(whole.model))
    assert state.restore("error") == expected.restore("error")
    assert torch.equal(weights(resumed.model), weights(whole.model))
    kept = {"state.safetensors", state.history.best["error"].file}
    assert {path.name for path in folder.iterdir()} == kept


@pytest.mark.parametrize(("call", "precision"), [(1, "float32"), (3, "float32"), (8, "float16")])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, call, precision):
    check_resumption(tmp_path, replace(CPU, precision=precision), call)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_resumption_on_a_gpu(tmp_path, precision):
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        check_resumption(tmp_path, Engine(Processes(torch.device("cuda")), precision), 4)


def test_each_measure_keeps_its_own_epoch_and_the_average_competes():
    seen = []
    values = iter([(1, 5), (2, 5), (9, 4), (3, 6), (4, 7), (4, 3)])  # live, averaged, live, ...
    planned = training(
        average_decay=0.5, keep={"up": "highest", "down": "lowest", "flat": "lowest"}
    )

    def validate(epoch):
        seen.append(weights(planned.model))
        return dict(zip(("up", "down", "flat"), (*next(values), 0), strict=True))

    state = fit(replace(planned, validate=validate), CPU)
    for measure, place in {"up": 2, "down": 5, "flat": 4}.items():
        best = state.restore(measure)
        assert (best.epoch, best.averaged) == (place // 2 + 1, bool(place % 2))
        assert torch.equal(weights(planned.model), seen[place])


def test_a_damaged_state_and_a_diverged_loss_are_named(tmp_path):
    (tmp_path / "state.safetensors").write_bytes(b"half a file")
    with pytest.raises(SurgError, match=r"state\.safetensors is lost or damaged"):
        fit(training(folder=tmp_path), CPU)
    with pytest.raises(SurgError, match="learning_rate"):
        fit(training(loss=lambda model, batch, epoch: model(batch[0]).sum() * math.nan), CPU)


def test_a_full_gpu_gets_a_remedy():
    def loss(model, batch, epoch):
        raise RuntimeError("MPS backend out of memory (MPS allocated: 5.56 GB).")

    with pytest.raises(SurgError, match="--micro-batch than 4"):
        fit(training(loss=loss), replace(CPU, micro_batch=4))


def test_processes_are_refused_an_apple_gpu(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "0")
    with pytest.raises(SurgError, match="without torchrun"), join_processes("mps"):
        pass


def test_batches_hold_every_item_once():
    for count, size in np.random.default_rng(0).integers(1, 60, (30, 2)):
        batches = shuffled(np.arange(count), size, seed=3)(epoch=1)
        assert sorted(np.concatenate(batches)) == list(range(count))
        assert max(map(len, batches)) <= min(size, min(map(len, batches)) + 1)
