"""One task's view of one fold, and the record that keeps its held-out scans held out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slicestack.cohort.cases import Case
from slicestack.cohort.entries import Entry
from slicestack.cohort.splits import SIDES, Split
from slicestack.cohort.tasks import Task
from slicestack.errors import LeakError, listing, require
from slicestack.files import digest
from slicestack.scans.scan import Array


@dataclass(frozen=True)
class Exposed:
    """The fingerprints of the scans that shaped an encoder or a model."""

    train: list[str]  # Gave gradients, weights or statistics.
    val: list[str]  # Chose an epoch, a calibration or a threshold.

    def __or__(self, other: "Exposed") -> "Exposed":
        return Exposed(sorted({*self.train, *other.train}), sorted({*self.val, *other.val}))


@dataclass(frozen=True)
class Fold:
    cohort: Sequence[Case]  # Every case, in the task or not.
    split: Split
    task: Task
    number: int = 0

    def cases(self, side: str) -> list[Case]:
        """The task's cases on one side, in an order that names and row order do not change."""
        return self._sides[side]

    def targets(self, cases: Iterable[Case]) -> Array:
        return np.array([self.task.target(case.entry.label) for case in cases], np.int64)

    def class_counts(self, side: str = "train") -> Array:
        return np.bincount(self.targets(self.cases(side)), minlength=len(self.task.classes))

    @property
    def exposed(self) -> Exposed:
        return Exposed(*([c.facts.fingerprint for c in self.cases(side)] for side in SIDES[:2]))

    @cached_property
    def identity(self) -> str:
        """Names all that any task could learn from in this fold. Test scans have no part in it."""
        known = ((c, self.split.side(c, self.number)) for c in self.cohort)
        return digest(
            sorted(
                (c.facts.fingerprint, c.facts.content, c.entry.label, side, str(c.lesions))
                for c, side in known
                if side != "test"
            )
        )

    def describe(self, folds: int) -> str:
        sizes = ", ".join(f"{len(self.cases(side))} {side}" for side in SIDES)
        return f"{f'Fold {self.number}' if folds > 1 else 'Split'}, by patient: {sizes} scans."

    def check_classes(self) -> None:
        for side in SIDES[:2]:
            for name, count in zip(self.task.classes, self.class_counts(side), strict=True):
                require(
                    count,
                    f"Class {name} has too few patients: none is on the {side} side of the split. "
                    "Add patients, merge classes, or change the split.",
                )
        require(self.cases("test"), "The split has no test scans for this task. Mark some as test.")

    def refuse_leak(self, exposed: Exposed, what: str) -> None:
        """Stop if something learned from a patient that this fold holds out."""
        test, val = (self.split.fingerprints(side, self.number) for side in ("test", "val"))
        leaked = test.intersection(exposed.train + exposed.val) | val.intersection(exposed.train)
        if leaked:
            names = [case.entry.name for case in self.cohort if case.facts.fingerprint in leaked]
            raise LeakError(
                f"{what} learned from {len(leaked)} scans that this split holds out for validation "
                f"or test ({listing(names, 3) or 'no longer listed'}), so its score would be a "
                "leak. Use the split that it was trained on, or train one here with stage=slice."
            )

    @cached_property
    def _sides(self) -> dict[str, list[Case]]:
        sides: dict[str, list[Case]] = {side: [] for side in SIDES}
        for case in sorted(self.cohort, key=lambda case: case.facts.fingerprint):
            if self.task.target(case.entry.label) is not None:
                sides[self.split.side(case, self.number)].append(case)
        return sides


def check_patients(task: Task, members: Iterable[tuple[Entry, str]], folds: int) -> None:
    """Require of each class a patient for every side and fold, given entries and their patients."""
    patients: list[set[str]] = [set() for _ in task.classes]
    for entry, patient in members:
        if (target := task.target(entry.label)) is not None:
            patients[target].add(patient)
    needed = max(len(SIDES), folds)
    for name, own in zip(task.classes, patients, strict=True):
        require(
            len(own) >= needed,
            f"Class {name} of task {task.name} has too few patients: {len(own)}, where the split "
            f"needs {needed}. Add patients, check the patient ids, or choose another task.",
        )
