"""The records that a run keeps of itself, for resuming and comparing."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from slicestack.files import read_json, write_json

FORMAT = 1


@dataclass(frozen=True)
class _Record:
    FILE: ClassVar[str]

    @classmethod
    def exists(cls, folder: Path) -> bool:
        return (folder / cls.FILE).is_file()

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**read_json(folder / cls.FILE, FORMAT))

    def write(self, folder: Path) -> None:
        write_json(folder / self.FILE, {"format": FORMAT, **asdict(self)})


@dataclass(frozen=True, kw_only=True)
class RunRecord(_Record):
    """Written when a run starts."""

    FILE = "run.json"
    method: str
    settings: dict[str, Any]  # Those that decide the result, by dotted key.
    overrides: list[str]
    data: str  # A hash of all that the run was given.
    split: str  # A hash of each scan's patient, label and sides.


@dataclass(frozen=True, kw_only=True)
class FoldRecord(_Record):
    """Written when a fold has finished."""

    FILE = "fold.json"
    encoder: str | None
    histories: dict[str, list[dict[str, float]]]
    parameters: dict[str, int]
    localisation: list[list[float]]

    @property
    def seconds(self) -> float:
        """The time in all stages' epochs, a reused encoder's included."""
        return sum(row["seconds"] for history in self.histories.values() for row in history)


def sets(override: str, key: str) -> bool:
    """Whether a command line's override sets `key`, or something under it."""
    return override.lstrip("+~").startswith((f"{key}=", f"{key}."))


def fold_folders(run: Path, folds: int) -> list[Path]:
    return [run] if folds == 1 else [run / "folds" / str(number) for number in range(folds)]
