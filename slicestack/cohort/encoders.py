"""The work directory's trained encoders, found by what they were trained on."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from slicestack.cohort.folds import Exposed
from slicestack.errors import UserError, listing, require
from slicestack.files import digest, read_json, write_json
from slicestack.scans.prepare import Preparation

FORMAT = 3
_RECORD = "provenance.json"


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """How an encoder came to be."""

    identity: str  # A hash of its weights.
    task: str
    groups: list[Any]  # The task's classes, in order, each with its labels.
    preparation: dict[str, Any]
    seed: int
    recipe: str  # A hash of the training settings.
    learned_from: Exposed
    histories: dict[str, list[dict[str, float]]]
    parameters: int
    flipped: bool = False  # Whether it learned from mirrored slices. Format 1 does not say.

    def write(self, folder: Path) -> None:
        write_json(folder / _RECORD, {"format": FORMAT, **asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> Self:
        require(
            (folder / _RECORD).is_file(),
            f"{folder} is not an encoder folder, so what it learned from is unknown. Give a "
            "folder from WORK_DIR/encoders, or a run; for plain weights use encoder.weights.",
        )
        plain = read_json(folder / _RECORD, FORMAT)
        return cls(**{**plain, "learned_from": Exposed(**plain["learned_from"])})


@dataclass(frozen=True)
class Shelf:
    """The encoders for one data set, split, fold, preparation, architecture and task."""

    folder: Path

    def place(self, recipe: str, seed: int) -> Path:
        return self.folder / f"{recipe}-seed{seed}"

    def find(self, recipes: Sequence[str], seed: int) -> Path | None:
        """The first stored of `recipes`, else the only recipe; with this seed, else the lowest."""
        stored = {path: Provenance.read(path) for path in sorted(self.folder.glob("[!.]*"))}
        matches = ([path for path in stored if stored[path].recipe == one] for one in recipes)
        fitting = next(filter(None, matches), list(stored))
        if len({stored[path].recipe for path in fitting}) > 1:
            raise UserError(
                "Several encoders fit, none trained with this run's settings. Repeat those of "
                "one, or give it as encoder.checkpoint:\n  "
                + listing([str(path) for path in fitting], 10, "\n  ")
            )
        return min(fitting, key=lambda p: (stored[p].seed != seed, stored[p].seed), default=None)


def shelved_preparations(work_dir: Path) -> set[Preparation]:
    records = work_dir.glob(f"encoders/*/[!.]*/{_RECORD}")
    return {Preparation(**Provenance.read(record.parent).preparation) for record in records}


def shelf_for(work_dir: Path, task: str, *settings: object) -> Shelf:
    return Shelf(work_dir / "encoders" / f"{task}-{digest(*settings)}")
