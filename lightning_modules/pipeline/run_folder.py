"""A run's folder: its name, and the record that keeps two different runs out of it."""

import platform
import shlex
import sys
import time
import uuid
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Self

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import OmegaConf

from conf.schema import Settings, as_path
from datamodules.study import Study
from lightning_modules.pipeline.slice_stage import starting_point, taught_outlines
from slicestack.errors import listing, require
from slicestack.evaluation.runs import RunRecord, sets
from slicestack.files import digest, locked, write_json, write_text

_LIBRARIES = (
    "slicestack torch torchvision pytorch-lightning timm monai onnxruntime numpy hydra-core "
    "nibabel pydicom opencv-python-headless wandb"
)
_OURS = (
    "config.yaml",
    "metrics.json",
    "predictions.csv",
    "split.csv",
    "report.html",
    "model",
    "checkpoints",
    "folds",
)


@dataclass(frozen=True)
class Invocation:
    """How Hydra started this job."""

    overrides: list[str]
    output: Path
    sweeping: bool

    @classmethod
    def current(cls) -> Self:
        hydra = HydraConfig.get()
        sweeping = hydra.mode == RunMode.MULTIRUN
        return cls(list(hydra.overrides.task), Path(hydra.runtime.output_dir), sweeping)

    def command(self, *added: str, without: tuple[str, ...] = ()) -> str:
        """The command for this job in a new folder, less the overrides of some keys."""
        program = (
            ["python", "train.py"] if Path(sys.argv[0]).name == "train.py" else ["slicestack-train"]
        )
        dropped = ("run_dir", *without)
        kept = [o for o in self.overrides if not any(sets(o, key) for key in dropped)]
        return shlex.join([*program, *added, *kept])


def method_name(settings: Settings) -> str:
    stage = settings.stage.name
    if stage == "volume":
        return f"3d-{settings.network.name}"
    encoder = "given" if settings.encoder.checkpoint else settings.encoder.name.split(".")[0]
    aggregator = "vote" if stage == "slice" else settings.aggregator.name
    return f"{encoder}-{aggregator}" + ("-finetune" if stage == "finetune" else "")


def run_name(settings: Settings) -> str:
    return f"{settings.task.name}-{method_name(settings)}-seed{settings.seed}"


def choose_folder(settings: Settings, invocation: Invocation) -> Path:
    """Jobs of a sweep, and folds run one by one, are named by their settings, and so meet again."""
    if settings.run_dir and not invocation.sweeping:
        return as_path(settings.run_dir)
    if invocation.sweeping or settings.split.fold is not None:
        parent = as_path(settings.run_dir) if settings.run_dir else invocation.output
        key = digest(settings.deciding(), settings.data.root, settings.data.labels)
        return parent / f"{run_name(settings)}-{key[:8]}"
    started = time.strftime("%Y-%m-%d_%H-%M-%S")
    return invocation.output / f"{started}-{run_name(settings)}-{uuid.uuid4().hex[:4]}"


def claim(folder: Path, settings: Settings, study: Study, invocation: Invocation) -> None:
    """Start a run in `folder`, or make sure that the one there is this one."""
    first = study.folds[0]
    placed = [(case, first.split.placements[case.facts.fingerprint].sides) for case in first.cohort]
    record = RunRecord(
        method=method_name(settings),
        settings=settings.deciding() | {"encoder.weights": starting_point(settings)},
        overrides=invocation.overrides,
        data=digest(
            sorted(
                digest(
                    c.entry.name,
                    c.patient,
                    c.entry.label,
                    c.entry.clinical,
                    c.facts.content,
                    c.lesions,
                    s,
                )
                for c, s in placed
            ),
            *(named for fold in study.folds for named in taught_outlines(settings, fold)),
        ),
        split=digest(sorted((c.facts.fingerprint, c.patient, c.entry.label, s) for c, s in placed)),
    )
    with locked(folder / "run"):
        if RunRecord.exists(folder):
            _require_same(folder, RunRecord.read(folder), record)
        else:
            taken = [name for name in _OURS if (folder / name).exists()]
            require(
                not taken,
                f"{folder} is no run, yet holds {listing(taken)}. Choose another run_dir.",
            )
            record.write(folder)
        if not (folder / "config.yaml").exists():
            write_json(folder / "versions.json", _versions())
            write_text(folder / "config.yaml", OmegaConf.to_yaml(settings.model_dump(mode="json")))


def _require_same(folder: Path, old: RunRecord, new: RunRecord) -> None:
    changed = [
        f"{key} was {old.settings.get(key, 'unset')}, and is {new.settings.get(key, 'unset')}"
        for key in old.settings | new.settings
        if old.settings.get(key) != new.settings.get(key)
    ]
    require(
        not changed,
        f"{folder} holds a run with different settings: {listing(changed, 3, '; ')}. "
        "Repeat its command to resume it, or choose another run_dir.",
    )
    require(
        old.data == new.data,
        f"{folder} holds a run on different scans, labels or sides. Choose another run_dir.",
    )


def _versions() -> dict[str, str | None]:
    found: dict[str, str | None] = {"python": platform.python_version()}
    for name in _LIBRARIES.split():
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            found[name] = None
    return found
