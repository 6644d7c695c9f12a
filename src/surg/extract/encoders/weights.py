"""Reads tensors without running pickled code, and loads them with none missing or left over."""

import argparse
import pickle
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from surg.errors import SurgError, some
from surg.extract.encoders.checkpoint import Checkpoint
from surg.extract.encoders.encoder import Encoder, brief

Tensors = dict[str, Tensor]
# Training scripts wrap a model's tensors in these; with no prefix given, they are peeled off.
WRAPPERS = ("state_dict.", "module.")


def read_tensors(encoder: Encoder, checkpoint: Checkpoint) -> Tensors:
    """The tensors under the encoder's prefix, by their names without it."""
    tensors = {name: tensor for path in checkpoint.weights for name, tensor in _read(path)}
    if encoder.prefix:
        prefix = encoder.prefix.rstrip(".") + "."
        chosen = _under(prefix, tensors)
        if not chosen:
            starts = {".".join(name.split(".")[:2]) for name in tensors}
            raise SurgError(
                f"{checkpoint.title} has no weights under the prefix '{encoder.prefix}'. "
                f"Its names begin: {some(sorted(starts))}."
            )
        tensors = chosen
    else:
        for wrapper in WRAPPERS:
            tensors = _under(wrapper, tensors) or tensors
    return {name: tensor for name, tensor in tensors.items() if not name.startswith(encoder.ignore)}


def load_strictly(model: nn.Module, tensors: Tensors, checkpoint: Checkpoint) -> None:
    expected = model.state_dict()
    shared = expected.keys() & tensors.keys()
    absent = expected.keys() - shared
    require_fit(
        checkpoint,
        # Batch norm's step count has no bearing on the output, and older files lack it.
        missing=[name for name in absent if not name.endswith("num_batches_tracked")],
        reshaped=[name for name in shared if expected[name].shape != tensors[name].shape],
        unused=tensors.keys() - shared,
    )
    loaded = {name: tensors[name].to(expected[name].dtype) for name in shared}
    # Assigning leaves a mapped file's tensors on disk until they are used.
    model.load_state_dict(expected | loaded, assign=True)


def require_fit(
    checkpoint: Checkpoint,
    missing: Collection[str],
    reshaped: Collection[str],
    unused: Collection[str],
) -> None:
    faults = {"missing": missing, "of another shape": reshaped, "left over": unused}
    found = [f"{fault}: {some(sorted(names), 3)}" for fault, names in faults.items() if names]
    if found:
        raise SurgError(
            f"The weights in {checkpoint.title} do not fit the model ({'; '.join(found)}). Use a "
            "whole checkpoint of this architecture, or set `prefix`, `ignore` or `options` under "
            "[encoders.NAME] in surg.toml."
        )


class Uninitialised(TorchFunctionMode):
    """Builds a model without drawing the random weights that loading will replace."""

    DRAWS = frozenset({"uniform_", "normal_", "kaiming_uniform_", "erfinv_"})

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "") in self.DRAWS:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


def _read(path: Path) -> Iterable[tuple[str, Tensor]]:
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"  # a hub cache's own files have no suffix
        if is_safetensors:
            # Windows cannot rename a folder while a file in it is mapped, and `pretrain` and
            # `finetune` may replace the folder that they started from.
            return load_file(path, backend="pread" if sys.platform == "win32" else "mmap").items()
        # The MAE and DINO trainers save their options beside the weights, as plain data.
        with torch.serialization.safe_globals([argparse.Namespace]):
            return list(_flattened(torch.load(path, map_location="cpu", weights_only=True)))
    except pickle.UnpicklingError:
        raise SurgError(
            f"{path} is not a file of plain tensors, and surg runs no pickled code. If the "
            "download is whole and you trust its source, save its state dict with "
            "safetensors.torch.save_file and use that file."
        ) from None
    except (OSError, EOFError, RuntimeError, LookupError, ValueError, SafetensorError) as error:
        raise SurgError(
            f"{path} cannot be read as weights ({brief(error)}). Copy or download it again."
        ) from None


def _flattened(value: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield ".".join(path), value
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _flattened(inner, (*path, str(key)))


def _under(prefix: str, tensors: Tensors) -> Tensors:
    return {name[len(prefix) :]: t for name, t in tensors.items() if name.startswith(prefix)}
