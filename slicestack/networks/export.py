"""Saving a network as safetensors and as an ONNX graph, and proving the graph right."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from slicestack.errors import UserError, require
from slicestack.inference.runtime import Graph
from slicestack.scans.formats import reading


@contextmanager
def full_precision() -> Iterator[None]:
    """Keep a GPU from rounding to TF32, so that it agrees with a CPU."""
    before = torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32 = before


def save_weights(network: nn.Module, path: Path) -> None:
    tensors = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    path.write_bytes(save(tensors))


def load_weights(network: nn.Module, path: Path) -> None:
    with reading(path):
        network.load_state_dict(load_file(path))


def export(network: nn.Module, example: Tensor, stem: Path) -> None:
    """Write `stem`.safetensors and `stem`.onnx. `example` is a batch of at least two."""
    network.cpu().eval()
    stem.parent.mkdir(parents=True, exist_ok=True)
    save_weights(network, stem.with_suffix(".safetensors"))
    graph = stem.with_suffix(".onnx")
    try:
        with warnings.catch_warnings(action="ignore"):
            # The tracing exporter is several times faster, and records no source paths.
            torch.onnx.export(
                network,
                (example[:1],),
                graph,
                input_names=["input"],
                dynamic_axes={"input": {0: "batch"}},
                opset_version=17,
                dynamo=False,
            )
    except RuntimeError as error:
        raise UserError(
            f"This network cannot be exported to ONNX ({str(error).splitlines()[0]}). "
            "Choose another encoder or aggregator."
        ) from error
    with torch.inference_mode():
        expected = network(example).numpy()
    gap = np.abs(Graph(graph)(example.numpy()) - expected).max()
    require(
        gap <= 1e-3 * max(1, np.abs(expected).max()),
        f"The ONNX graph is off by {gap:.2g}. Choose another encoder or aggregator.",
    )
