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
                self.features: int = self.eval()(torch.zeros(1, size, size))[0].shape[1]
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"{name} cannot take {size} px ({error}). Change data.size.") from error
        self.train().to(memory_format=torch.channels_last)

    def forward(self, slices: Tensor) -> tuple[Tensor, Tensor]:
        """(slices, size, size), uint8 or in [0, 1] -> (slices, k), and cells (slices, k, h, w)."""
        images = unit_range(slices)
        cells = self.backbone.forward_features((images[:, None] - self.mean) / self.deviation)
        if cells.ndim == 3:
            patches = cells[:, getattr(self.backbone, "num_prefix_tokens", 0) :]
            side = round(int(patches.shape[1]) ** 0.5)
            cells = patches.transpose(1, 2).reshape(-1, int(patches.shape[2]), side, side)
        elif getattr(self.backbone, "output_fmt", "NCHW") == "NHWC":
            cells = cells.permute(0, 3, 1, 2)
        return cells.mean(dim=(2, 3)), cells

    def freeze(self) -> Self:
        """Stop the weights and the batch-norm statistics from changing."""
        return self.requires_grad_(False).eval()

    def encode(self, slices: Array) -> list[Array]:
        """`forward` for NumPy, in float32 on any device, so that every user gets one answer."""
        device = next(self.parameters()).device

        def run(batch: Array) -> list[Array]:
            return [output.cpu().numpy() for output in self(torch.tensor(batch, device=device))]

        with torch.inference_mode(), full_precision():
            return in_batches(run, slices, _PIXELS_AT_ONCE.get(device.type, _PIXELS_AT_ONCE["cpu"]))

    def save(self, folder: Path, example: Array) -> None:
        export(self, torch.tensor(example), folder / "encoder")
        # Padded convolutions centre a cell on its square's corner; patches, on the square's middle.
        stem = next((m for m in self.modules() if isinstance(m, nn.Conv2d)), None)
        origin = 0.0 if stem and any(stem.padding) else 0.5
        spec = {
            "name": self.name,
            "size": self.size,
            "drop_stages": self.drop_stages,
            "cell_origin": origin,
        }
        write_json(folder / "encoder.json", spec)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """A saved encoder, frozen."""
        spec = read_json(folder / "encoder.json")
        encoder = cls(name=spec["name"], size=spec["size"], drop_stages=spec["drop_stages"])
        with reading(folder / "encoder.safetensors"):
            encoder.load_state_dict(load_file(folder / "encoder.safetensors"))
        return encoder.freeze()
