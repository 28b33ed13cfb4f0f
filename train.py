"""Compose the config, and run its stages in order. `python train.py --help` lists the settings."""

from pathlib import Path

import hydra
from omegaconf import DictConfig, OmegaConf

from slicestack.errors import short_errors
from slicestack.imports import heavy_imports
from slicestack.signals import exit_on_sigterm

OmegaConf.register_new_resolver(  # The first of some paths that is set, for Hydra's own folders.
    "folder", lambda *paths: str(Path(str(next(filter(None, paths)))).expanduser()), replace=True
)


@hydra.main(config_path="conf", config_name="config", version_base="1.3")
def main(config: DictConfig) -> None:
    # Each import waits until it is needed, so that a mistake is reported before torch has loaded.
    with short_errors(), exit_on_sigterm():
        from conf.schema import parse
        from datamodules.study import list_cohort

        settings = parse(config)
        cohort = list_cohort(settings)

        with heavy_imports():
            from lightning_modules.pipeline.job import run_job

        run_job(settings, cohort)


if __name__ == "__main__":
    main()
