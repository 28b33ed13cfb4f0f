"""The slice encoder: any timm network, from a slice to its embedding."""

from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from slicestack.errors import UserError
from slicestack.files import read_json, write_json
from slicestack.inference.runtime import in_batches
from slicestack.networks.augmentation import unit_range
from slicestack.networks.export import export, full_precision
from slicestack.networks.pretrained import create_backbone, cut_stages
from slicestack.scans.formats import reading
from slicestack.scans.scan import Array

_PIXELS_AT_ONCE = {"cpu": 4 * 224 * 224, "cuda": 128 * 224 * 224}


class Encoder(nn.Module):
    """The embedding is the mean of the last feature map's cells, or of a transformer's patches."""

    def __init__(
        self, *, name: str, size: int, weights: Path | None = None, drop_stages: int | None = 0
    ) -> None:
        """`drop_stages` cuts stages off the end; None cuts one, but only off a ResNet."""
        super().__init__()
        self.name, self.size = name, size
        self.backbone = create_backbone(name, size, weights)
        self.drop_stages = cut_stages(self.backbone, drop_stages)
        self.mean = float(np.mean(self.backbone.pretrained_cfg["mean"]))
        self.deviation = float(np.mean(self.backbone.pretrained_cfg["std"]))
        try:
            with torch.no_grad():
                self.features: int = self.eval()(torch.zeros(1, size, size)).shape[1]
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"{name} cannot take {size} px ({error}). Change data.size.") from error
        self.train().to(memory_format=torch.channels_last)

    def forward(self, slices: Tensor) -> Tensor:
        """(slices, size, size), as uint8 or in [0, 1] -> (slices, k)."""
        images = (unit_range(slices)[:, None] - self.mean) / self.deviation
        cells: Tensor = self.backbone.forward_features(images)
        if cells.ndim == 3:
            return cells[:, getattr(self.backbone, "num_prefix_tokens", 0) :].mean(dim=1)
        channels_last = getattr(self.backbone, "output_fmt", "NCHW") == "NHWC"
        return cells.mean(dim=(1, 2) if channels_last else (2, 3))

    def freeze(self) -> Self:
        """Stop the weights and the batch-norm statistics from changing."""
        return self.requires_grad_(False).eval()

    def encode(self, slices: Array) -> Array:
        """`forward` for NumPy, in float32 on any device, so that every user gets one answer."""
        device = next(self.parameters()).device

        def run(batch: Array) -> Array:
            return np.asarray(self(torch.tensor(batch, device=device)).cpu())

        with torch.inference_mode(), full_precision():
            return in_batches(run, slices, _PIXELS_AT_ONCE.get(device.type, _PIXELS_AT_ONCE["cpu"]))

    def save(self, folder: Path, example: Array) -> None:
        export(self, torch.tensor(example), folder / "encoder")
        spec = {"name": self.name, "size": self.size, "drop_stages": self.drop_stages}
        write_json(folder / "encoder.json", spec)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """A saved encoder, frozen."""
        spec = read_json(folder / "encoder.json")
        encoder = cls(name=spec["name"], size=spec["size"], drop_stages=spec["drop_stages"])
        with reading(folder / "encoder.safetensors"):
            encoder.load_state_dict(load_file(folder / "encoder.safetensors"))
        return encoder.freeze()
