"""What a slice holds by density, measured rather than learned."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from slicestack.networks.augmentation import unit_range
from slicestack.networks.encoder import centre_weights
from slicestack.networks.outliner import Outliner

_SMALLEST = 64  # Pixels a side. Shrinking towards it averages out noise, and the kernel with it.
_PATCHES = (2, 4)  # Pixels a side, after shrinking.
_LEVELS = 12
_ZONES = (0, 2, 16)  # Powers of the centre weights: the whole slice, its middle, and its core.
_DOUBTS = (0, 2)  # Taken off the drawn logits: what is likely a lesion, and what is surely one.


class Histograms(nn.Module):
    """The share of a slice's small patches that have each darkest and brightest level.

    A pretrained network has learned to overlook brightness, which in CT is the measurement.
    Two levels tell an even haze from an edge or a vessel, which have the same mean.
    """

    def forward(self, slices: Tensor) -> list[Tensor]:
        """(slices, size, size), as uint8 or in [0, 1] -> (slices, k) for each size of patch."""
        with torch.autocast(slices.device.type, enabled=False):
            images = _shrunk(slices)
            return [_spread_out(_shares(images, side)) for side in _PATCHES]


class LesionHistograms(nn.Module):
    """The share of a slice that stage 1 draws as lesion, at or above each level and at or below it.

    A lesion's extent and density are what a radiologist reports, and few scans can teach their use.
    """

    def __init__(self, features: int) -> None:
        super().__init__()
        self.outliner = Outliner(features)

    def forward(self, slices: Tensor, cells: Tensor) -> list[Tensor]:
        """Slices, and their last feature maps -> (slices, 2 x levels) for each doubt."""
        with torch.autocast(slices.device.type, enabled=False):
            images = _shrunk(slices)
            side = int(images.shape[-1])
            logits = functional.interpolate(self.outliner(cells.float()), side, mode="bilinear")
            drawn = torch.cat([logits - doubt for doubt in _DOUBTS], dim=1).sigmoid().flatten(2)
            shares = drawn @ _levels(images).transpose(1, 2) / side**2  # (slices, doubts, levels)
            above, below = shares.flip(2).cumsum(dim=2), shares.cumsum(dim=2)
            return list(_spread_out(torch.cat([above, below], dim=2)).unbind(dim=1))


def _shrunk(slices: Tensor) -> Tensor:
    shrink = max(1, int(slices.shape[-1]) // _SMALLEST)
    return functional.avg_pool2d(unit_range(slices)[:, None].clamp(0, 1), shrink)


def _spread_out(shares: Tensor) -> Tensor:
    """The root spreads out small shares, as lesions are; the offset keeps it off rounding."""
    return (shares + 1e-4).sqrt()


def _shares(images: Tensor, side: int) -> Tensor:
    device = images.device
    darkest = -functional.max_pool2d(-images, side, 1)
    brightest = functional.max_pool2d(images, side, 1)
    centre = centre_weights(int(darkest.shape[-1]), device).flatten()
    zones = torch.stack([centre**power / (centre**power).sum() for power in _ZONES])
    weighted = (_levels(darkest)[:, None] * zones[:, None]).flatten(1, 2)
    pairs = weighted @ _levels(brightest).transpose(1, 2)  # (slices, zones x levels, levels)
    rows = pairs.split(_LEVELS, dim=1)
    # The darkest level is never above the brightest.
    return torch.cat([zone[:, level, level:] for zone in rows for level in range(_LEVELS)], dim=1)


def _levels(images: Tensor) -> Tensor:
    """(slices, 1, side, side) -> (slices, levels, pixels): a pixel's share in its nearest two."""
    levels = torch.arange(_LEVELS, device=images.device)[:, None]
    return (1 - (images.flatten(2) * (_LEVELS - 1) - levels).abs()).clamp(min=0)
