"""Running a model folder on scans."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from slicestack.cohort.entries import Entry
from slicestack.cohort.facts import Facts, prepare_scan
from slicestack.cohort.table import read_table
from slicestack.errors import UserError, listing, require
from slicestack.inference.calibration import decide
from slicestack.inference.clinical import Values
from slicestack.inference.manifest import Manifest
from slicestack.inference.member import Member, member_folder
from slicestack.inference.runtime import wants_gpu
from slicestack.parallel import ahead, cores
from slicestack.scans.find import find_scans
from slicestack.scans.formats import reading, source_files
from slicestack.scans.read import read_scan
from slicestack.scans.scan import Array

if TYPE_CHECKING:
    from slicestack.inference.explanation import Explanation

PathLike = str | os.PathLike[str]
OUTSIDE = "Outside the training data"  # How that warning starts.
_TABLES = (".csv", ".tsv", ".xlsx")
_LARGE_SCAN = 64e6  # Bytes on disk.
# A thin-slice scan decodes to hundreds of MB, and a few readers keep up with the encoder.
_LARGE_READERS = threading.Semaphore(max(1, cores() // 4))


@dataclass(frozen=True)
class Prediction:
    scan: str
    prediction: str = ""
    probabilities: dict[str, float] = field(default_factory=dict)
    error: str = ""  # Why there is no prediction.
    warning: str = ""  # Why to doubt it.


class Predictor:
    """`Predictor.load(MODEL).predict(SCAN)`."""

    def __init__(self, manifest: Manifest, members: list[Member]) -> None:
        self.manifest = manifest
        self.members = members

    @classmethod
    def load(cls, model: PathLike, device: str = "auto") -> Self:
        """Open a model folder, or the run that holds one. No code from it is run."""
        folder = Path(model)
        folder = folder / "model" if (folder / "model/model.json").exists() else folder
        manifest, gpu = Manifest.read(folder), wants_gpu(device)
        members = [Member(member_folder(folder, n), m, gpu) for n, m in enumerate(manifest.members)]
        for member in members:  # Load the networks now, so that a damaged one is no scan's error.
            _ = member.head, member.facts.sliced and member.encode
        return cls(manifest, members)

    @property
    def classes(self) -> list[str]:
        return self.manifest.task.classes

    def predict(
        self, scan: PathLike, *, series: str = "", clinical: Values | None = None
    ) -> Prediction:
        """Classify one scan. A scan that cannot be read raises `UserError`."""
        return self.classify(os.fspath(scan), *self.prepare(Path(scan), series), clinical or {})

    def predict_many(
        self, scans: PathLike | Iterable[PathLike], *, series: str = ""
    ) -> Iterator[Prediction]:
        """Classify scans, folders of scans or tables of scans. A bad scan gets its `error`."""
        return self.predict_entries(self.entries(scans), series)

    def explain(
        self, scan: PathLike, *, series: str = "", clinical: Values | None = None
    ) -> "Explanation":
        """Classify one scan, and say which slices and regions led to the result."""
        from slicestack.inference.explanation import explain

        return explain(self, os.fspath(scan), read_scan(Path(scan), series), clinical or {})

    def entries(self, scans: PathLike | Iterable[PathLike]) -> list[Entry]:
        entries = []
        for path in map(Path, [scans] if isinstance(scans, str | os.PathLike) else scans):
            if path.suffix.lower() in _TABLES:
                ignored = dict.fromkeys(("label", "patient", "split", "mask"))
                table = read_table(path, ignored, self.manifest.clinical_columns, ("scan",))
                require(not table.faults, listing(table.faults, separator="\n"))
                entries += table.entries
            else:
                entries += [Entry(name=str(scan), path=scan, label="") for scan in find_scans(path)]
        return entries

    def predict_entries(self, entries: list[Entry], series: str = "") -> Iterator[Prediction]:
        """The next scans are read while this one is computed."""

        def read(entry: Entry) -> tuple[Facts, Array] | UserError:
            try:
                return self.prepare(entry.path, entry.series or series)
            except UserError as error:
                return error

        for entry, prepared in zip(entries, ahead(read, entries), strict=True):
            try:
                if isinstance(prepared, UserError):
                    raise prepared
                yield self.classify(entry.name, *prepared, entry.clinical)
            except UserError as error:
                yield Prediction(entry.name, error=str(error))

    def prepare(self, path: Path, series: str = "") -> tuple[Facts, Array]:
        with reading(path):
            size = sum(file.stat().st_size for file in source_files(path)) if path.exists() else 0
        with _LARGE_READERS if size > _LARGE_SCAN else nullcontext():
            return prepare_scan(path, series, self.manifest.preparation)

    def classify(
        self,
        name: str,
        facts: Facts,
        slices: Array,
        clinical: Values,
        features: list[Array] | None = None,
    ) -> Prediction:
        """Classify prepared slices, given each member's `features` if they are at hand."""
        features = features or [member.features(slices) for member in self.members]
        chances = np.mean(
            [
                m.probabilities(self.manifest.preparation.stack(f), clinical)
                for m, f in zip(self.members, features, strict=True)
            ],
            axis=0,
        )
        doubts = min((m.facts.familiarity.doubts(facts, slices) for m in self.members), key=len)
        warnings = [f"{OUTSIDE}: {'; '.join(doubts)}."] if doubts else []
        warnings += [f"{note[0].upper()}{note[1:]}." for note in facts.notes]
        if facts.fingerprint in self.manifest.learned:
            warnings.append("The model learned from this scan.")
        return Prediction(
            name,
            self.classes[int(decide(chances, self.manifest.cuts))],
            dict(zip(self.classes, chances.tolist(), strict=True)),
            warning=" ".join(warnings),
        )
