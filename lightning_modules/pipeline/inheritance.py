"""Settings that a job takes over from the stored run or encoder that it goes on from."""

from collections.abc import Iterable
from pathlib import Path

from omegaconf import OmegaConf

from conf.schema import ADDED, Settings, as_path
from lightning_modules.pipeline.run_folder import Invocation, choose_folder
from lightning_modules.pipeline.slice_stage import named_encoder
from slicestack.cohort.encoders import Provenance, shelved_preparations
from slicestack.evaluation.runs import RunRecord, sets
from slicestack.scans.prepare import Preparation
from slicestack.terminal import say


def inherit(settings: Settings, invocation: Invocation) -> Settings:
    """What the command line sets is never overruled."""

    def unless_asked(current: Settings, values: dict[str, object]) -> Settings:
        for key, value in values.items():
            if not any(sets(override, key) for override in invocation.overrides):
                current = current.updated(key, value)
        return current

    older = taken = unless_asked(settings, {"data.crop": _encoders_crop(settings)})
    resumed = None
    for added in ADDED:
        older = unless_asked(older, added)
        if _predates(choose_folder(older, invocation), added):
            resumed = older
    if resumed:
        return resumed
    if taken != settings:
        say(f"Using data.crop={str(taken.data.crop).lower()}, as the encoder did.")
    return taken


def _predates(folder: Path, keys: Iterable[str]) -> bool:
    """Whether `folder` holds a run from before these settings."""
    file = folder / "config.yaml"
    if not (RunRecord.exists(folder) and file.exists()):
        return False
    config = OmegaConf.load(file)
    return all(OmegaConf.select(config, key) is None for key in keys)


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
