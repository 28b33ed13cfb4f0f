"""Augmentation of a whole batch at once, on the device that it trains on."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


def unit_range(images: Tensor) -> Tensor:
    """Stored slices are uint8, and augmented ones already lie in [0, 1]."""
    return images.float() / 255 if images.dtype == torch.uint8 else images


@dataclass(frozen=True)
class Draw:
    """The random choices for a batch, one for each item."""

    warp: Tensor  # (items, 2, 3): from output to input coordinates, which run from -1 to 1.
    blur: Tensor  # (items,): 1 blurs, 0 does nothing, -1 sharpens.
    noise: Tensor  # (items,): sigma.

    def moved(self, images: Tensor) -> Tensor:
        """Warp images of any size, so that masks can follow their slices."""
        with torch.autocast(images.device.type, enabled=False):
            grid = functional.affine_grid(self.warp, list(images.shape), align_corners=False)
            return functional.grid_sample(
                unit_range(images), grid, padding_mode="border", align_corners=False
            )


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    rotation: float = 15.0  # Degrees, either way.
    scale: float = 0.1  # From 1 - scale to 1 + scale.
    shift: float = 10.0  # Pixels, either way on each axis.
    noise: float = 0.01  # Sigma, on intensities in [0, 1].
    flip: bool = False  # Mirror left and right.
    kernel: float = 0.0  # How far to imitate other reconstruction kernels, from 0 to 1.

    def __call__(self, images: Tensor) -> Tensor:
        """(items, slices, size, size) -> the same, in [0, 1]. An item's slices move together."""
        return self.apply(images, self.draw(len(images), images.shape[-1], images.device))

    def draw(self, items: int, size: int, device: torch.device) -> Draw:
        turn, zoom, across, down, side, kernel = torch.rand(6, items, device=device) * 2 - 1
        angle = turn * math.radians(self.rotation)
        cos, sin = (wave / (1 + zoom * self.scale) for wave in (angle.cos(), angle.sin()))
        mirror = torch.where(side < 0, -1.0, 1.0) if self.flip else 1.0
        reach = 2 * self.shift / size
        warp = torch.stack([cos * mirror, -sin, across * reach, sin * mirror, cos, down * reach], 1)
        blur = kernel * self.kernel
        # Sharp kernels are also the noisy ones.
        return Draw(warp.view(items, 2, 3), blur, self.noise + 0.02 * (-blur).clamp(min=0))

    def apply(self, images: Tensor, draw: Draw) -> Tensor:
        images = draw.moved(images)
        if self.kernel:
            images = images.lerp(_smooth(images), draw.blur.view(-1, 1, 1, 1))
        return images.addcmul(torch.randn_like(images), draw.noise.view(-1, 1, 1, 1))


def _smooth(images: Tensor) -> Tensor:
    """A 3 x 3 binomial blur."""
    padded = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    rows = padded[..., :-2, :] + 2 * padded[..., 1:-1, :] + padded[..., 2:, :]
    return (rows[..., :-2] + 2 * rows[..., 1:-1] + rows[..., 2:]) / 16
