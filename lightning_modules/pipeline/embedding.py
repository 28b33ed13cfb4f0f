"""Between the stages: every scan of a fold is embedded once, with the code that `predict` runs."""

from dataclasses import dataclass
from pathlib import Path

from lightning_modules.pipeline import hardware
from lightning_modules.pipeline.context import Context
from lightning_modules.pipeline.slice_stage import example_slices
from slicestack.cohort.embeddings import EmbeddingStore
from slicestack.cohort.encoders import Provenance
from slicestack.cohort.splits import SIDES
from slicestack.files import atomic, digest, locked, read_json, write_json
from slicestack.inference.runtime import Encode, load_encoder
from slicestack.networks.embedder import OUTLINER, STARTING_WEIGHTS, Embedder
from slicestack.scans.prepare import alternated
from slicestack.terminal import say


@dataclass(frozen=True, kw_only=True)
class Embedded:
    encoder: Path  # The folder of the files that made the embeddings.
    identity: str
    widths: list[int]  # Of an embedding's parts, the tuned network's first.
    networks: int  # How many of the parts come from a network; the later ones are histograms.
    mirror: bool
    store: EmbeddingStore


def embed_shelved(context: Context, shelved: Path, provenance: Provenance) -> Embedded:
    """Add what the `embedding` settings ask for to stage 1's encoder, and embed with that."""
    asked = context.settings.embedding
    frozen = asked.frozen and (shelved / STARTING_WEIGHTS).exists()
    lesions = asked.lesions and (shelved / OUTLINER).exists()
    mirror = asked.mirror and provenance.flipped
    if asked.frozen and not frozen:
        say(f"Note: {shelved} holds no pretrained weights, so there is no frozen copy.")
    if asked.plain:
        return embed(context, shelved, provenance.identity, [], networks=1, mirror=False)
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
    return embed(context, folder, identity, widths, networks=1 + frozen, mirror=mirror)


def embed(
    context: Context,
    encoder: Path,
    identity: str,
    widths: list[int],
    *,
    networks: int,
    mirror: bool,
) -> Embedded:
    """No `widths` means one part. A GPU rounds differently, so it keeps embeddings of its own."""
    gpu = hardware.accelerator(context.settings.trainer) == "cuda"

    def load() -> Encode:
        encode = load_encoder(encoder, gpu)
        return (lambda slices: encode(alternated(slices))) if mirror else encode

    identity += "-mirror" * mirror
    store = EmbeddingStore(context.cache, identity + "-cuda" * gpu)
    scans = [case.facts for side in SIDES for case in context.fold.cases(side)]
    store.fill(scans, context.store, load)
    widths = widths or [store.embeddings(scans[0]).shape[1]]
    return Embedded(
        encoder=encoder,
        identity=identity,
        widths=widths,
        networks=networks,
        mirror=mirror,
        store=store,
    )
