"""The baselines: the two-stage method as a good MONAI and Lightning tutorial would write it.

`python -m benchmarks.stock WEIGHTS SCAN...` is its prediction script.
"""

import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
import torchvision
from monai import data, transforms
from monai.utils import convert_to_tensor
from torch import Tensor, nn

SIZE, DEPTH = 224, 64
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def preparation() -> Any:
    """A path -> (1, size, size, depth) in [0, 1]."""
    return transforms.Compose(
        [
            transforms.LoadImage(ensure_channel_first=True),
            transforms.Orientation("RAS", labels=None),
            transforms.ScaleIntensityRange(-1000, 400, 0, 1, clip=True),
            transforms.Resize((SIZE, SIZE, DEPTH), mode="trilinear"),
        ]
    )


def cached(paths: Sequence[Path], workers: int) -> list[Tensor]:
    """Each scan as (depth, 1, size, size), prepared once and kept in memory."""
    cache = data.CacheDataset(
        paths, preparation(), num_workers=workers, progress=False, copy_cache=False
    )
    return [scan.as_tensor().permute(3, 0, 1, 2) for scan in cache]


class Network(pl.LightningModule):
    """ResNet-18 on three channels. With `whole_scans`, it is frozen under an MLP."""

    def __init__(self, *, whole_scans: bool) -> None:
        super().__init__()
        self.whole_scans = whole_scans
        self.encoder = torchvision.models.resnet18()
        self.encoder.fc = nn.Identity()
        mlp = nn.Sequential(nn.Linear(DEPTH * 512, 128), nn.ReLU(), nn.Linear(128, 1))
        self.head = mlp if whole_scans else nn.Linear(512, 1)
        self.step_ends: list[float] = []

    def forward(self, images: Tensor) -> Tensor:
        if not self.whole_scans:
            return torch.as_tensor(self.head(self.encoder(images.repeat(1, 3, 1, 1))))
        with torch.no_grad():
            stacks = [self.encoder.eval()(scan.repeat(1, 3, 1, 1)).flatten() for scan in images]
        return torch.as_tensor(self.head(torch.stack(stacks)))

    def training_step(self, batch: list[Tensor]) -> Tensor:
        loss = nn.functional.binary_cross_entropy_with_logits(
            self(batch[0])[:, 0].float(), batch[1].float()
        )
        self.log("loss", loss)
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        self.step_ends.append(time.perf_counter())

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam((self.head if self.whole_scans else self).parameters(), 1e-3)


def _fit(network: Network, loader: Any, **options: Any) -> None:
    quiet: dict[str, Any] = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    pl.Trainer(devices=1, **quiet | options).fit(network, loader)


def slices_a_second(
    scans: Sequence[Tensor], batch: int, steps: int, precision: Any, workers: int
) -> float:
    """Stage 1. Tuned stock is the same with workers, and then also channels-last."""
    affine = transforms.RandAffined(
        "image",
        prob=1,
        rotate_range=np.pi / 12,
        translate_range=(10, 10),
        scale_range=(0.1, 0.1),
        padding_mode="border",
    )
    augment = transforms.Compose([affine, transforms.RandGaussianNoised("image", 1, std=0.01)])
    slices = [{"image": image, "label": n % 2} for n, scan in enumerate(scans) for image in scan]
    loader = torch.utils.data.DataLoader(
        data.Dataset(slices * (1 + batch * steps // len(slices)), augment),
        batch,
        shuffle=True,
        num_workers=workers,
        pin_memory=bool(workers) and DEVICE == "cuda",
        collate_fn=_collate,
    )
    network = Network(whole_scans=False)
    if workers:
        network.to(memory_format=torch.channels_last)
    _fit(network, loader, max_steps=steps, precision=precision)
    steady = network.step_ends[steps // 4 :]
    return batch * (len(steady) - 1) / (steady[-1] - steady[0])


def _collate(items: list[dict[str, Any]]) -> list[Tensor]:
    return [
        torch.stack([convert_to_tensor(item["image"], track_meta=False) for item in items]),
        torch.tensor([item["label"] for item in items]),
    ]


def aggregate_seconds(scans: Sequence[Tensor], epochs: int) -> float:
    """Stage 2, which runs the frozen encoder in every epoch."""
    labelled: Any = [(scan, n % 2) for n, scan in enumerate(scans)]
    started = time.perf_counter()
    _fit(
        Network(whole_scans=True),
        torch.utils.data.DataLoader(labelled, 16, shuffle=True),
        max_epochs=epochs,
    )
    return time.perf_counter() - started


def predict(weights: str, *paths: str) -> None:
    network, prepare = Network(whole_scans=True), preparation()
    network.load_state_dict(torch.load(weights))
    network.to(DEVICE).eval()
    with torch.inference_mode():
        for path in paths:
            scan = prepare(path).as_tensor().permute(3, 0, 1, 2)[None].to(DEVICE)
            print(path, float(network(scan).sigmoid()))


if __name__ == "__main__":
    predict(*sys.argv[1:])
