"""A network that OpenVINO runs on the processor, which needs no import of torch."""

import queue
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from surg.threads import cpu_threads

# Importing OpenVINO's model converter sends a usage event. We do without it, and
# `import openvino` goes on if it cannot be imported.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
import openvino as ov  # noqa: E402

if sys.modules["openvino.tools.ovc"] is None:
    del sys.modules["openvino.tools.ovc"]

# OpenVINO builds its tables of NumPy's types at their first use, and lets go of the interpreter's
# lock midway. Two threads that began their first inputs together would deadlock there.
_ = ov.Tensor(np.zeros(1, np.uint8)).data


def has_bfloat16() -> bool:
    return "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class CpuModel:
    """Each core takes an input of its own, so the outputs do not depend on cores or batches."""

    def __init__(self, model: ov.Model | Path, *, bfloat16: bool = False) -> None:
        self.cores = cpu_threads()
        options = {
            "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32",
            "INFERENCE_NUM_THREADS": self.cores,
            "NUM_STREAMS": str(self.cores),
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,  # or several workers would share the first cores
        }
        compiled = ov.Core().compile_model(model, "CPU", options)
        self._idle: queue.SimpleQueue[ov.InferRequest] = queue.SimpleQueue()
        for _ in range(self.cores):
            self._idle.put(compiled.create_infer_request())
        self._pool = ThreadPoolExecutor(self.cores)  # shared by all the threads that call

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return np.stack(list(self._pool.map(self._infer, inputs)))

    def _infer(self, item: np.ndarray) -> np.ndarray:
        request = self._idle.get()
        try:
            request.start_async(item[None])
            request.wait()
            return request.get_output_tensor().data[0].copy()
        finally:
            self._idle.put(request)
