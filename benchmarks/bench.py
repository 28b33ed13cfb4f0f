"""What the speed benchmarks share: scans, a model, and the form of a row."""

import time
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from benchmarks import cohorts
from benchmarks.running import TRAIN, Cost, timed

Rows = Iterator[list[str]]


class Bench:
    """`folder` keeps the synthetic scans between runs; `scratch` is the work directory."""

    def __init__(self, data: Path, folder: Path, scratch: Path) -> None:
        self.data, self.folder, self.scratch = data, folder, scratch
        self.scans = cohorts.full_size(folder, data)
        self.table = self.scans[0].with_name("few.csv")
        self.cohort = ("data=table", f"data.labels={self.table}", f"work_dir={scratch}")

    @cached_property
    def default(self) -> tuple[Path, Cost]:
        """A run of the default recipe, cut short, and what it cost."""
        run = self.scratch / "default"
        return run, timed(*TRAIN, *self.cohort, "trainer.max_epochs=1", f"run_dir={run}")

    @cached_property
    def like_stock(self) -> Path:
        """The same with the baselines' encoder: the whole ResNet-18, and nothing else."""
        run = self.scratch / "like-stock"
        whole = ("encoder.drop_stages=0", "embedding=plain")
        timed(*TRAIN, *self.cohort, *whole, "trainer.max_epochs=1", f"run_dir={run}")
        return run


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The best of some repeats."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def versus(work: str, theirs: float, ours: float, unit: str = "s") -> list[str]:
    gain = ours / theirs if unit.endswith("/s") else theirs / ours
    return [work, f"{theirs:.4g} {unit}", f"{ours:.4g} {unit}", f"{gain:.1f}x"]


def alone(work: str, result: str | Cost) -> list[str]:
    if isinstance(result, Cost):
        result = f"{result.seconds:.2f} s, {result.megabytes:.0f} MB"
    return [work, "", result, ""]
