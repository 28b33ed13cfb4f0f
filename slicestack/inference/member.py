"""One fold's networks, ready to run."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from safetensors.numpy import load_file

from slicestack.inference.clinical import Values
from slicestack.inference.manifest import MemberFacts
from slicestack.inference.runtime import Encode, Graph, load_encoder
from slicestack.scans.formats import reading
from slicestack.scans.prepare import alternated
from slicestack.scans.scan import Array


def member_folder(model: Path, number: int) -> Path:
    return model / f"member-{number}"


@dataclass(frozen=True)
class Member:
    folder: Path
    facts: MemberFacts
    gpu: bool = False

    @cached_property
    def encode(self) -> Encode:
        return load_encoder(self.folder, self.gpu and not self.facts.int8)

    @cached_property
    def head(self) -> Graph:
        """(scans, depth, ...) stacks -> (scans, classes) logits."""
        return Graph(self.folder / "head.onnx")

    @cached_property
    def reference(self) -> Array:
        """(depth, k): the mean stack of the first class's training scans."""
        with reading(self.folder / "reference.safetensors"):
            return load_file(self.folder / "reference.safetensors")["stack"]

    def features(self, slices: Array, number: int | None = None) -> Array:
        """What the head takes for each slice: its embedding, or for a 3D network its pixels."""
        if not self.facts.sliced:
            return slices
        return self.encode(alternated(slices, number) if self.facts.mirror else slices)

    def logits(self, stack: Array, clinical: Values) -> Array:
        logits: Array = self.head(stack[None])[0]
        return logits + self.facts.clinical.logits(clinical) if self.facts.clinical else logits

    def probabilities(self, stack: Array, clinical: Values) -> Array:
        return self.facts.calibration(self.logits(stack, clinical))
