"""A second task for stage 1: drawing the lesions that masks outline."""

from torch import Tensor, nn
from torch.nn import functional

from slicestack.networks.aggregators import output_layer

_SPLIT = 4  # A cell of the feature map draws this many pixels a side.
_GAIN = 4  # Lets a layer that starts at zero become sure within a few hundred updates.
_PRIOR = -5  # The logit that it starts from: under 1% of a slice is lesion.


class Outliner(nn.Module):
    """(slices, k, side, side) features -> (slices, 1, 4 side, 4 side) logits of a lesion.

    It is one linear layer, so that the encoder has to do the work.
    """

    def __init__(self, features: int) -> None:
        super().__init__()
        self.layer = output_layer(features, _SPLIT**2)

    def forward(self, cells: Tensor) -> Tensor:
        pixels = self.layer(cells.permute(0, 2, 3, 1)).permute(0, 3, 1, 2).float()
        return _GAIN * functional.pixel_shuffle(pixels, _SPLIT) + _PRIOR
