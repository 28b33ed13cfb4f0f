"""Comparing runs: means over seeds, ranked by validation, and paired only on one split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from slicestack.cohort.cases import grouped
from slicestack.errors import require
from slicestack.evaluation.intervals import interval, resampled
from slicestack.evaluation.predictions import Predictions
from slicestack.evaluation.runs import FoldRecord, RunRecord, fold_folders, sets
from slicestack.files import digest, read_json
from slicestack.scans.scan import Array
from slicestack.terminal import say

# Overrides that a method's name or its block's title already shows, or that change no result.
_UNSHOWN = ("seed", "run_dir", "work_dir", "logger", "split.fold", "task", "hydra")
_IN_THE_NAME = ("stage=", "aggregator=", "network=", "encoder=")


class Run:
    def __init__(self, folder: Path) -> None:
        self.record = RunRecord.read(folder)
        self.metrics = read_json(folder / "metrics.json")
        self.test = Predictions.read(folder / "predictions.csv").on("test")
        places = fold_folders(folder, self.record.settings["split.folds"])
        self.folds = [FoldRecord.read(place) for place in places]

    @property
    def overrides(self) -> list[str]:
        return [
            override
            for override in self.record.overrides
            if not override.startswith(_IN_THE_NAME)
            and not any(sets(override, k) for k in _UNSHOWN)
        ]


@dataclass(frozen=True)
class Estimate:
    value: float
    samples: Array

    @property
    def interval(self) -> list[float] | None:
        return interval(self.samples)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.samples - other.samples)


@dataclass(frozen=True)
class Method:
    """Runs that differ in their seed alone."""

    name: str
    runs: list[Run]

    def scores(self, side: str, metric: str) -> Array:
        return np.array([run.metrics[side][metric] for run in self.runs], float)

    def test(self, metric: str) -> Estimate:
        return Estimate(float(self.scores("test", metric).mean()), self._samples[metric])

    @property
    def validation(self) -> float:
        return float(self.scores("val", "auroc").mean())

    @property
    def parameters(self) -> int:
        return sum(self.runs[0].folds[0].parameters.values())

    @property
    def seconds(self) -> float:
        """The mean training time of one fold."""
        return float(np.mean([fold.seconds for run in self.runs for fold in run.folds]))

    @cached_property
    def _samples(self) -> dict[str, Array]:
        return resampled([run.test for run in self.runs])


@dataclass(frozen=True)
class Block:
    """The methods that share a task and a split, best on validation first."""

    task: str
    split: str
    synthetic: bool
    methods: list[Method]

    @property
    def title(self) -> str:
        synthetic = ", synthetic cohort" if self.synthetic else ""
        scans = len(self.methods[0].runs[0].test.rows)
        return f"{self.task}, split {self.split[:8]}, {scans} test scans{synthetic}"

    def reference(self, against: str = "") -> Method:
        """The method named `against`, else the first whose name has it, else the best."""
        return min(self.methods, key=lambda m: (m.name != against, against not in m.name))


def find_runs(paths: Sequence[Path]) -> list[Run]:
    folders: dict[Path, None] = {}
    for path in paths:
        found = sorted(file.parent.resolve() for file in path.rglob(RunRecord.FILE))
        require(found, f"{path} holds no run. Give a run's folder, or a folder of runs.")
        folders |= dict.fromkeys(found)
    finished = [folder for folder in folders if (folder / "metrics.json").exists()]
    for folder in sorted(folders.keys() - set(finished)):
        say(f"Note: {folder} has not finished, and is left out.")
    require(finished, "None of these runs has finished. Repeat their commands to resume them.")
    return [Run(folder) for folder in finished]


def compare(runs: Sequence[Run], against: str = "") -> list[Block]:
    blocks = [
        Block(
            same[0].metrics["task"],
            same[0].record.split,
            same[0].metrics["synthetic"],
            _methods(same),
        )
        for same in grouped(
            runs, lambda r: digest(r.record.split, r.metrics["task"], r.test.classes)
        ).values()
    ]
    require(
        any(against in method.name for block in blocks for method in block.methods),
        f"No method's name contains {against!r}. Run without --against to see the names.",
    )
    if len({block.split for block in blocks}) > 1:
        say("Note: runs from different splits are never paired or ranked together.")
    return blocks


def _methods(runs: Sequence[Run]) -> list[Method]:
    shared = set.intersection(*(set(run.overrides) for run in runs))
    methods = []
    for same in grouped(
        runs, lambda r: digest(r.record.settings | {"seed": 0}, r.record.data)
    ).values():
        name = " ".join([same[0].record.method, *(o for o in same[0].overrides if o not in shared)])
        one_a_seed = {run.record.settings["seed"]: run for run in same}
        methods.append(Method(name, list(one_a_seed.values())))
    twins = grouped(methods, lambda method: method.name)
    named = [_told_apart(method, twins[method.name]) for method in methods]
    return sorted(named, key=lambda method: (-method.validation, method.name))


def _told_apart(method: Method, twins: Sequence[Method]) -> Method:
    """One command gives different methods when the defaults differ. Name those settings too."""
    own = [
        f"{key}={value}"
        for key, value in method.runs[0].record.settings.items()
        if key != "seed" and any(twin.runs[0].record.settings.get(key) != value for twin in twins)
    ]
    return Method(" ".join([method.name, *own]), method.runs)
