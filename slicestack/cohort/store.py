"""The slice store: each scan decoded once, and memory-mapped by every task and run after that."""

import os
from dataclasses import asdict
from pathlib import Path

import numpy as np

from slicestack.cohort.facts import Facts, prepare_scan
from slicestack.cohort.masks import Marks, outline_side, prepare_mask
from slicestack.files import atomic, digest, read_json, write_json
from slicestack.scans.formats import reading, source_files
from slicestack.scans.prepare import Preparation
from slicestack.scans.scan import Array

VERSION = 2  # Raise it when reading or preparation gives other values, or a note changes.


class SliceStore:
    """One small file of facts for each source as it now is, and one array for each content."""

    def __init__(self, cache: Path, preparation: Preparation) -> None:
        self.preparation = preparation
        self.folder = cache / "slices" / digest(VERSION, preparation.key)

    def add(self, path: Path, series: str = "") -> Facts:
        """Prepare a scan, unless its files are unchanged since it last was."""
        note = self.folder / f"{digest(_identity(path), series)}.json"
        if note.exists():
            facts = Facts(**read_json(note))
            if self._array(facts.content).exists():
                return facts
        facts, slices = prepare_scan(path, series, self.preparation)
        self._keep(facts.content, slices)
        write_json(note, asdict(facts))
        return facts

    def add_mask(self, path: Path, facts: Facts) -> Marks:
        """Prepare the mask of a scan, in the same way."""
        scan = (facts.shape, facts.spacing, facts.frame)
        note = self.folder / f"{digest(_identity(path), scan)}.json"
        if note.exists():
            marks = Marks(**read_json(note))
            if not marks.outlines or self._array(marks.outlines).exists():
                return marks
        marks, outlines = prepare_mask(path, facts, self.preparation)
        if marks.outlines:
            self._keep(marks.outlines, outlines)
        write_json(note, asdict(marks))
        return marks

    def slices(self, facts: Facts) -> Array:
        """(distinct slices, size, size) as uint8, read from disk only where it is used."""
        return self._mapped(facts.content, self.preparation.size, facts)

    def outlines(self, facts: Facts, outlines: str) -> Array:
        return self._mapped(outlines, outline_side(self.preparation), facts)

    def _keep(self, content: str, values: Array) -> None:
        with atomic(self._array(content)) as draft:
            draft.write_bytes(values.data)

    def _mapped(self, content: str, side: int, facts: Facts) -> Array:
        return np.memmap(self._array(content), np.uint8, "r", shape=(facts.distinct, side, side))

    def _array(self, content: str) -> Path:
        return self.folder / f"{content}.uint8"


def _identity(path: Path) -> list[tuple[str, int, int, int]]:
    """Changes with any write: programs can restore a modification time, but not a change time."""
    with reading(path):
        stats = [(file, file.stat()) for file in source_files(Path(os.path.realpath(path)))]
    return [(str(file), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in stats]
