"""Running a model's networks: on ONNX Runtime, or its encoder on a GPU."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from slicestack.errors import UserError, require
from slicestack.parallel import cores
from slicestack.scans.scan import Array

Encode = Callable[[Array], Array]  # (slices, size, size) uint8 -> (slices, k) embeddings.

_PIXELS_AT_ONCE = 4 * 224 * 224  # Larger batches leave the cache, and run no faster.


class Graph:
    """An ONNX graph with one input and one output."""

    def __init__(self, path: Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores()
        options.log_severity_level = 4
        # Idle threads must not spin: the same cores read the next scans.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            # From bytes, a graph cannot refer to other files.
            self._session = onnxruntime.InferenceSession(
                path.read_bytes(), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:
            raise UserError(
                f"{path} is missing or damaged. Copy the model folder again."
            ) from error

    def __call__(self, batch: Array) -> Array:
        return np.asarray(self._session.run(None, {"input": np.ascontiguousarray(batch)})[0])


def in_batches(run: Encode, slices: Array, pixels: int = _PIXELS_AT_ONCE) -> Array:
    step = max(1, pixels // slices[0].size)
    return np.concatenate([run(slices[at : at + step]) for at in range(0, len(slices), step)])


def wants_gpu(device: str) -> bool:
    """Import torch to ask only where a driver is installed."""
    require(device in ("auto", "cpu", "cuda"), f"The device is {device}. Give auto, cpu or cuda.")
    if device == "cpu" or (device == "auto" and not shutil.which("nvidia-smi")):
        return False
    import torch

    require(device == "auto" or torch.cuda.is_available(), "No GPU is usable. Use the device cpu.")
    return torch.cuda.is_available()


def load_encoder(folder: Path, gpu: bool) -> Encode:
    if gpu:
        from slicestack.networks.embedder import Embedder

        return Embedder.load(folder).to("cuda").encode
    graph = Graph(folder / "encoder.onnx")
    return lambda slices: in_batches(graph, slices)
