"""The slice encoder: any timm network, from a slice to its embedding."""

import math
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from slicestack.errors import UserError
from slicestack.files import write_json
from slicestack.networks.augmentation import unit_range
from slicestack.networks.export import export
from slicestack.networks.pretrained import create_backbone, cut_stages
from slicestack.scans.scan import Array


def centre_weights(side: int, device: torch.device) -> Tensor:
    """(side, side) weights with a mean of 1: half a sine wave along each axis.

    The rim of a slice holds air, table and body wall, which vary by patient and not by disease.
    """
    wave = ((torch.arange(side, device=device) + 0.5) * (math.pi / side)).sin()
    return wave[:, None] * wave / wave.mean() ** 2


class Encoder(nn.Module):
    """The embedding is the mean of the last feature map's cells, or of a transformer's patches."""

    def __init__(
        self,
        *,
        name: str,
        size: int,
        weights: Path | None = None,
        drop_stages: int | None = 0,
        centred: bool = False,
    ) -> None:
        """`drop_stages` cuts stages off the end; None cuts one, but only off a ResNet.

        If `centred`, a map's cells count for less towards its edges.
        """
        super().__init__()
        self.name, self.size, self.centred = name, size, centred
        self.backbone = create_backbone(name, size, weights)
        self.drop_stages = cut_stages(self.backbone, drop_stages)
        self.mean = float(np.mean(self.backbone.pretrained_cfg["mean"]))
        self.deviation = float(np.mean(self.backbone.pretrained_cfg["std"]))
        try:
            with torch.no_grad():
                cells = self.backbone.eval().forward_features(torch.zeros(1, 1, size, size))
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"{name} cannot take {size} px ({error}). Change data.size.") from error
        self.features: int = self.pooled(cells).shape[1]
        self.train().to(memory_format=torch.channels_last)

    @property
    def spec(self) -> dict[str, Any]:
        """The arguments that build this network again."""
        return {key: getattr(self, key) for key in ("name", "size", "drop_stages", "centred")}

    def forward(self, slices: Tensor) -> Tensor:
        """(slices, size, size), as uint8 or in [0, 1] -> (slices, k)."""
        return self.pooled(self.cells(slices))

    def cells(self, slices: Tensor) -> Tensor:
        """The last features, in the backbone's own layout."""
        cells: Tensor = self.backbone.forward_features(self.normalised(slices))
        return cells

    def normalised(self, slices: Tensor) -> Tensor:
        return (unit_range(slices)[:, None] - self.mean) / self.deviation

    def pooled(self, cells: Tensor) -> Tensor:
        if cells.ndim == 3:
            return self._patches(cells).mean(dim=1)
        cells = self.laid_out(cells)
        if self.centred:
            cells = cells * centre_weights(int(cells.shape[-1]), cells.device)
        return cells.mean(dim=(2, 3))

    def laid_out(self, cells: Tensor) -> Tensor:
        """`cells` as (slices, k, side, side)."""
        if cells.ndim == 3:
            patches = self._patches(cells)
            side = math.isqrt(patches.shape[1])  # Some networks declare no class token.
            grid = patches[:, -(side**2) :].reshape(-1, side, side, patches.shape[2])
            return grid.permute(0, 3, 1, 2)
        last = getattr(self.backbone, "output_fmt", "NCHW") == "NHWC"
        return cells.permute(0, 3, 1, 2) if last else cells

    def _patches(self, tokens: Tensor) -> Tensor:
        return tokens[:, getattr(self.backbone, "num_prefix_tokens", 0) :]

    def freeze(self) -> Self:
        """Stop the weights and the batch-norm statistics from changing."""
        return self.requires_grad_(False).eval()

    def save(self, folder: Path, example: Array) -> None:
        export(self, torch.tensor(example), folder / "encoder")
        write_json(folder / "encoder.json", self.spec)
