"""Between the stages: every scan of a fold is embedded once, with the code that `predict` runs."""

from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path

from lightning_modules.pipeline import hardware
from lightning_modules.pipeline.context import Context
from lightning_modules.pipeline.slice_stage import example_slices
from slicestack.cohort.embeddings import EmbeddingStore
from slicestack.cohort.encoders import Provenance
from slicestack.cohort.splits import SIDES
from slicestack.files import atomic, digest, file_digest, locked, read_json, write_json
from slicestack.inference.runtime import Encode, load_encoder
from slicestack.networks.embedder import OUTLINER, STARTING_WEIGHTS, Embedder
from slicestack.scans.prepare import alternated
from slicestack.terminal import say


@dataclass(frozen=True)
class Embedded:
    encoder: Path  # The folder of the files that made the embeddings.
    identity: str
    store: EmbeddingStore
    _: KW_ONLY
    widths: list[int]  # Of an embedding's parts, the tuned network's first.
    networks: int  # How many of the parts come from a network; the later ones are histograms.
    mirror: bool


def embed_shelved(context: Context, shelved: Path, provenance: Provenance) -> Embedded:
    """Add what the `embedding` settings ask for to stage 1's encoder, and embed with that."""
    asked = context.settings.embedding
    frozen = asked.frozen and (shelved / STARTING_WEIGHTS).exists()
    lesions = asked.lesions and (shelved / OUTLINER).exists()
    mirror = asked.mirror and provenance.flipped
    if asked.frozen and not frozen:
        say(f"Note: {shelved} holds no pretrained weights, so there is no frozen copy.")
    if asked.plain:
        store = _fill(context, shelved, provenance.identity, mirror=False)
        width = store.embeddings(context.fold.cases("train")[0].facts).shape[1]
        return Embedded(
            shelved, provenance.identity, store, widths=[width], networks=1, mirror=False
        )
    identity = digest(provenance.identity, asked.stages, frozen)
    identity += "-histograms" * asked.histograms + "-lesions" * lesions
    folder = context.cache / "embeddings" / f"embedder-{identity}"
    with locked(folder):
        if not folder.exists():
            embedder = Embedder.around(
                shelved,
                stages=asked.stages,
                frozen=frozen,
                histograms=asked.histograms,
                lesions=lesions,
            )
            with atomic(folder) as draft:
                embedder.save(draft, example_slices(context))
                write_json(draft / "widths.json", embedder.widths)
    widths = read_json(folder / "widths.json")
    identity += "-mirror" * mirror
    store = _fill(context, folder, identity, mirror=mirror)
    return Embedded(folder, identity, store, widths=widths, networks=1 + frozen, mirror=mirror)


def embed_tuned(context: Context, start: Embedded, tuned: Path) -> Embedded:
    """Embed as `start` was, with a fine-tuned copy of its encoder."""
    identity = file_digest(tuned / "encoder.safetensors") + "-mirror" * start.mirror
    store = _fill(context, tuned, identity, mirror=start.mirror)
    return replace(start, encoder=tuned, identity=identity, store=store)


def _fill(context: Context, encoder: Path, identity: str, *, mirror: bool) -> EmbeddingStore:
    """A GPU rounds differently, so it keeps embeddings of its own."""
    gpu = hardware.accelerator(context.settings.trainer) == "cuda"

    def load() -> Encode:
        encode = load_encoder(encoder, gpu)
        return (lambda slices: encode(alternated(slices))) if mirror else encode

    store = EmbeddingStore(context.cache, identity + "-cuda" * gpu)
    scans = [case.facts for side in SIDES for case in context.fold.cases(side)]
    store.fill(scans, context.store, load)
    return store
