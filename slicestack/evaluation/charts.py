"""Line charts laid out for the report's inline SVG, where labels are escaped like any text."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from slicestack.scans.scan import Array

LEFT, RIGHT, TOP, BOTTOM = 46, 290, 10, 214  # The plot's edges in a 300 x 254 picture.


@dataclass(frozen=True)
class Chart:
    title: str
    x_name: str
    y_name: str
    lines: Mapping[str, Array]  # Each is (points, 2).
    x_top: float = 1
    y_top: float = 1
    diagonal: bool = False
    dots: bool = False

    def x_ticks(self) -> list[tuple[float, str]]:
        return [(LEFT + (RIGHT - LEFT) * n / 4, f"{self.x_top * n / 4:g}") for n in range(5)]

    def y_ticks(self) -> list[tuple[float, str]]:
        return [(BOTTOM + (TOP - BOTTOM) * n / 4, f"{self.y_top * n / 4:g}") for n in range(5)]

    def placed(self, points: Array) -> list[list[float]]:
        shares = points / (self.x_top, self.y_top)
        return list((shares * (RIGHT - LEFT, TOP - BOTTOM) + (LEFT, BOTTOM)).round(1).tolist())


def learning_chart(title: str, history: list[dict[str, float]]) -> Chart:
    names = {
        "train_loss": "training loss",
        "val_loss": "validation loss",
        "val_auroc": "val. AUROC",
    }
    lines = {
        label: np.array([(row["epoch"], row[name]) for row in history])
        for name, label in names.items()
        if name in history[0]
    }
    highest = max(points[:, 1].max() for points in lines.values())
    x_top, y_top = 4 * math.ceil(len(history) / 4), max(1, math.ceil(highest))
    return Chart(title, "epoch", "loss, AUROC", lines, x_top, y_top, dots=len(history) <= 15)
