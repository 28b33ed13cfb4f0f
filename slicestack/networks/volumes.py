"""The 3D baselines. Each maps (scans, depth, size, size) to (scans, classes) logits."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from slicestack.networks.augmentation import unit_range


class Volume(nn.Module):
    """Feeds stacks to a one-channel 3D network, enlarging those too small for its strides."""

    def __init__(self, network: nn.Module, least_side: int = 1) -> None:
        super().__init__()
        self.network = network
        self.least_side = least_side

    def forward(self, stacks: Tensor) -> Tensor:
        volumes = (unit_range(stacks)[:, None] - 0.45) / 0.225
        sides = [int(side) for side in stacks.shape[1:]]
        if min(sides) < self.least_side:
            volumes = functional.interpolate(volumes, [max(n, self.least_side) for n in sides])
        logits: Tensor = self.network(volumes)
        return logits


def densenet121(classes: int) -> Volume:
    """MONAI's 3D DenseNet-121 (Huang et al., 2017)."""
    from monai.networks.nets import DenseNet121

    return Volume(DenseNet121(spatial_dims=3, in_channels=1, out_channels=classes), least_side=32)


def video_resnet(classes: int, architecture: str) -> Volume:
    """torchvision's `r3d_18` or `mc3_18` (Tran et al., 2018), with a one-channel stem."""
    from torchvision.models import get_model

    network = get_model(architecture, num_classes=classes)
    stem = network.stem[0]
    network.stem[0] = nn.Conv3d(1, 64, stem.kernel_size, stem.stride, stem.padding, bias=False)
    return Volume(network)


def plain(classes: int, width: int = 16) -> Volume:
    """Four convolutions, each halving the volume."""
    layers: list[nn.Module] = []
    for before, after in pairwise([1, width, 2 * width, 4 * width, 8 * width]):
        layers += [nn.Conv3d(before, after, 3, padding=1, bias=False), nn.BatchNorm3d(after)]
        layers += [nn.ReLU(), nn.MaxPool3d(2, ceil_mode=True)]
    head = [nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Dropout(0.3), nn.Linear(8 * width, classes)]
    return Volume(nn.Sequential(*layers[:-1], *head), least_side=8)
