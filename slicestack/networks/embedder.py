"""The encoder as stage 2 and prediction use it."""

from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from slicestack.files import read_json
from slicestack.inference.runtime import in_batches
from slicestack.networks.encoder import Encoder
from slicestack.networks.export import full_precision, load_weights
from slicestack.networks.histograms import Histograms, LesionHistograms
from slicestack.networks.pretrained import is_resnet
from slicestack.scans.scan import Array

# In a shelved encoder's folder: the first if it was pretrained, the second if it draws well.
STARTING_WEIGHTS = "start.safetensors"
OUTLINER = "outliner.safetensors"

_PIXELS_AT_ONCE = 128 * 224 * 224
_RESNET_STAGES = 4
_SMALLEST_HALVED = 64  # Pixels a side.


class Embedder(Encoder):
    """A tuned network's features and then, if `frozen`, those of a copy that stage 1 left alone.

    On few scans tuning forgets as much as it learns, and the two networks make different errors.
    A ResNet gives the features of its last `stages`, since early ones see texture. Its frozen copy
    gives those of every stage, and sees the slice at half the size, for a quarter of the work.
    Then come the slice's `histograms`, and last those of the `lesions` that the network draws.
    """

    def __init__(
        self,
        *,
        stages: int = 1,
        frozen: bool = False,
        histograms: bool = False,
        lesions: bool = False,
        **encoder: Any,
    ) -> None:
        super().__init__(**encoder)
        self.stages = stages
        self.frozen = deepcopy(self.backbone) if frozen else None
        self.histograms = Histograms() if histograms else None
        self.lesions = LesionHistograms(self.features) if lesions else None
        with torch.no_grad():
            parts = self.eval().parts(torch.zeros(1, self.size, self.size))
        self.widths = [part.shape[1] for part in parts]
        self.features = sum(self.widths)

    @property
    def spec(self) -> dict[str, Any]:
        parts = {key: getattr(self, key) is not None for key in ("frozen", "histograms", "lesions")}
        return super().spec | {"stages": self.stages} | parts

    def forward(self, slices: Tensor) -> Tensor:
        return torch.cat(self.parts(slices), dim=1)

    def parts(self, slices: Tensor) -> list[Tensor]:
        images = self.normalised(slices)
        tuned = self._stages(self.backbone, images, self.stages)
        networks = [tuned]
        if self.frozen is not None:
            if is_resnet(self.frozen) and self.size >= _SMALLEST_HALVED:
                images = nn.functional.avg_pool2d(images, 2)
            networks.append(self._stages(self.frozen, images, _RESNET_STAGES))
        parts = [torch.cat([self.pooled(cells) for cells in maps], dim=1) for maps in networks]
        if self.histograms is not None:
            parts += self.histograms(slices)
        if self.lesions is not None:
            parts += self.lesions(slices, self.laid_out(tuned[0]))
        return parts

    def _stages(self, backbone: Any, images: Tensor, stages: int) -> list[Tensor]:
        """The last stage comes first, so that the slice head finds its features where it did."""
        if stages == 1 or not is_resnet(backbone):
            return [backbone.forward_features(images)]
        last = _RESNET_STAGES - self.drop_stages
        wanted = [last, *range(last - 1, max(last - stages, 0), -1)]
        maps = backbone.forward_intermediates(images, wanted, intermediates_only=True)
        return list(reversed(maps))

    def encode(self, slices: Array) -> Array:
        """`forward` for NumPy on a GPU, in float32, so that every user gets one answer."""
        device = next(self.parameters()).device

        def run(batch: Array) -> Array:
            return np.asarray(self(torch.tensor(batch, device=device)).cpu())

        with torch.inference_mode(), full_precision():
            return in_batches(run, slices, _PIXELS_AT_ONCE)

    @classmethod
    def around(cls, shelved: Path, **parts: Any) -> Self:
        """Build one from stage 1's encoder, with the constructor's choice of `parts`."""
        embedder = cls(**read_json(shelved / "encoder.json"), **parts)
        tuned = nn.ModuleDict({"backbone": embedder.backbone})
        load_weights(tuned, shelved / "encoder.safetensors")
        if embedder.frozen is not None:
            load_weights(embedder.frozen, shelved / STARTING_WEIGHTS)
        if embedder.lesions is not None:
            load_weights(embedder.lesions.outliner, shelved / OUTLINER)
        return embedder.freeze()

    @classmethod
    def load(cls, folder: Path) -> Self:
        """A saved embedder or encoder, frozen."""
        embedder = cls(**read_json(folder / "encoder.json"))
        load_weights(embedder, folder / "encoder.safetensors")
        return embedder.freeze()
