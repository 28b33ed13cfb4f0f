"""The embedding store: each scan goes through each encoder once."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from slicestack.cohort.facts import Facts
from slicestack.cohort.store import SliceStore
from slicestack.files import atomic, locked
from slicestack.inference.runtime import Encode
from slicestack.scans.scan import Array
from slicestack.terminal import track


class EmbeddingStore:
    """One array a scan, named by the encoder's weights and the content of the scan's slices."""

    def __init__(self, cache: Path, encoder_identity: str) -> None:
        self.folder = cache / "embeddings" / encoder_identity

    def fill(self, scans: Sequence[Facts], slices: SliceStore, load: Callable[[], Encode]) -> None:
        """Embed the scans that are missing. The encoder is loaded only if there are any."""
        with locked(self.folder):
            if missing := [facts for facts in scans if not self._array(facts).exists()]:
                encode = load()
                for facts in track(missing, "Embedding scans", len(missing)):
                    with atomic(self._array(facts)) as draft:
                        draft.write_bytes(encode(slices.slices(facts)).tobytes())

    def embeddings(self, facts: Facts) -> Array:
        """(distinct slices, k)."""
        return np.fromfile(self._array(facts), np.float32).reshape(facts.distinct, -1)

    def _array(self, facts: Facts) -> Path:
        return self.folder / f"{facts.content}.float32"
