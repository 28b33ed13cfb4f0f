"""`model.json`: everything in a model folder but the networks."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from slicestack.cohort.folds import Exposed
from slicestack.cohort.tasks import Task
from slicestack.errors import UserError, require
from slicestack.files import read_json, write_json, write_text
from slicestack.inference.calibration import Calibration
from slicestack.inference.clinical import ClinicalModel
from slicestack.inference.familiarity import Familiarity
from slicestack.scans.prepare import Preparation

FORMAT = 5


@dataclass(frozen=True, kw_only=True)
class MemberFacts:
    """What one fold fitted. Its networks lie in the folder `member-N`."""

    sliced: bool  # Whether it has a slice encoder; a 3D network has none.
    calibration: Calibration
    familiarity: Familiarity
    clinical: ClinicalModel | None
    learned_from: Exposed
    int8: bool = False
    mirror: bool = False  # Whether its encoder is given every other slice mirrored.

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> Self:
        return cls(
            sliced=plain["sliced"],
            calibration=Calibration(**plain["calibration"]),
            familiarity=Familiarity(**plain["familiarity"]),
            clinical=plain["clinical"] and ClinicalModel.from_dict(plain["clinical"]),
            learned_from=Exposed(**plain["learned_from"]),
            int8=plain["int8"],
            mirror=plain.get("mirror", False),  # Format 1 has none.
        )


@dataclass(frozen=True, kw_only=True)
class Manifest:
    method: str
    synthetic: bool
    task: Task
    preparation: Preparation
    members: list[MemberFacts]

    @cached_property
    def learned(self) -> set[str]:
        """The fingerprints of every scan that shaped any member."""
        return {key for m in self.members for key in m.learned_from.train + m.learned_from.val}

    @property
    def cuts(self) -> list[float]:
        return list(np.mean([m.calibration.cuts for m in self.members], axis=0).tolist())

    @property
    def clinical_columns(self) -> list[str]:
        clinical = self.members[0].clinical
        return [column.name for column in clinical.columns] if clinical else []

    @property
    def rule(self) -> str:
        """How probabilities become a prediction, in words."""
        if len(self.cuts) > 2:
            return "The prediction is the class whose probability most exceeds its usual share."
        return f"{self.task.classes[1]} is predicted above a probability of {self.cuts[1]:.3f}."

    def __or__(self, other: "Manifest") -> "Manifest":
        """The ensemble of two models."""
        return replace(self, members=self.members + other.members)

    def write(self, folder: Path) -> None:
        plain = asdict(self)
        plain["task"]["groups"] = list(self.task.groups.items())  # A list, since order matters.
        write_json(folder / "model.json", {"format": FORMAT, **plain})
        write_text(folder / "README.md", self._card())

    @classmethod
    def read(cls, folder: Path) -> Self:
        file = folder / "model.json"
        require(file.is_file(), f"{folder} has no model.json. Give the model folder of a run.")
        plain = read_json(file, FORMAT)
        try:
            return cls(
                method=plain["method"],
                synthetic=plain["synthetic"],
                task=Task(plain["task"]["name"], dict(plain["task"]["groups"])),
                preparation=Preparation(**plain["preparation"]),
                members=[MemberFacts.from_dict(member) for member in plain["members"]],
            )
        except (LookupError, TypeError, ValueError) as error:
            raise UserError(f"{file} is damaged ({error!r}). Copy the folder again.") from error

    def _card(self) -> str:
        facts = [
            f"Task: {self.task.name}",
            f"Classes: {', '.join(self.task.classes)}",
            f"Decision: {self.rule}",
            f"Method: {self.method}, {len(self.members)} member(s)"
            + (", int8" if self.members[0].int8 else ""),
            f"Input: {self.preparation.description}",
            f"Clinical columns: {', '.join(self.clinical_columns) or 'none'}",
            f"Learned from: {len(self.learned)} "
            + ("synthetic scans; it says nothing about real ones" if self.synthetic else "scans"),
        ]
        return (
            "# slicestack model\n\nResearch software, not a medical device.\n\n"
            + "".join(f"    {fact}\n" for fact in facts)  # A code block, so labels stay text.
            + "\nRun it with `slicestack predict THIS_FOLDER SCAN...`. Its probabilities assume "
            "its own cohort's scanners and class shares: measure it on yours with "
            "`slicestack evaluate` first.\n"
        )
