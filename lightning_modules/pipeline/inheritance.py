"""Settings that a job takes over from the stored run or encoder that it goes on from."""

from omegaconf import OmegaConf

from conf.schema import Embedding, Settings, as_path
from lightning_modules.pipeline.run_folder import Invocation, choose_folder
from lightning_modules.pipeline.slice_stage import named_encoder
from slicestack.cohort.encoders import Provenance, shelved_preparations
from slicestack.evaluation.runs import RunRecord, sets
from slicestack.scans.prepare import Preparation
from slicestack.terminal import say


def inherit(settings: Settings, invocation: Invocation) -> Settings:
    """What the command line sets is never overruled."""

    def asked(key: str) -> bool:
        return any(sets(override, key) for override in invocation.overrides)

    def with_crop(crop: bool) -> Settings:
        data = (
            settings.data if asked("data.crop") else settings.data.model_copy(update={"crop": crop})
        )
        return settings.model_copy(update={"data": data})

    embedding = settings.embedding if asked("embedding") else Embedding()
    first = with_crop(False).model_copy(update={"embedding": embedding})
    folder = choose_folder(first, invocation)
    config = folder / "config.yaml"
    if RunRecord.exists(folder) and config.exists() and "embedding" not in OmegaConf.load(config):
        return first  # Runs of release 0.1 have neither setting.
    taken = with_crop(_encoders_crop(settings))
    if taken != settings:
        say(f"Using data.crop={str(taken.data.crop).lower()}, as the encoder did.")
    return taken


def _encoders_crop(settings: Settings) -> bool:
    """The framing of the named encoder, or of all that stage 2 could find; else the settings'."""
    if settings.stage.name != "volume" and settings.encoder.checkpoint:
        stored = Provenance.read(named_encoder(as_path(settings.encoder.checkpoint)))
        return Preparation(**stored.preparation).crop
    if settings.stage.name == "aggregate":
        ours = settings.data.preparation
        crops = {
            theirs.crop
            for theirs in shelved_preparations(as_path(settings.work_dir))
            if (theirs.size, theirs.depth, theirs.window) == (ours.size, ours.depth, ours.window)
        }
        if len(crops) == 1:
            return crops.pop()
    return settings.data.crop
