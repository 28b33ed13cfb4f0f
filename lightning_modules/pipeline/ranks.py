"""DDP. Rank 0 runs the job; the other ranks only join each fitting that it sends them.

So no rank replays a sweep or writes a file, and scoring happens once. Under torchrun or srun the
ranks exist already. Otherwise rank 0 starts them, by running this module.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.slurm import SLURMEnvironment
from torch import distributed

from lightning_modules.pipeline.fitting import Fitting
from slicestack.errors import short_errors

_PATIENCE = timedelta(days=7)  # The others wait while rank 0 reads scans or trains stage 2.


class Place(LightningEnvironment):
    """Where this process stands. Lightning is told that all ranks are running already."""

    def __init__(self, rank: int = 0, ranks: int = 1, devices: int = 1) -> None:
        super().__init__()
        self._global_rank, self._world_size, self.devices = rank, ranks, devices

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self._global_rank % self.devices

    def node_rank(self) -> int:
        return self._global_rank // self.devices

    def teardown(self) -> None:
        """The ranks outlive one fitting."""


@dataclass(frozen=True)
class Crew:
    place: Place

    @property
    def size(self) -> int:
        return self.place.world_size()

    @property
    def leads(self) -> bool:
        return self.place.global_rank() == 0

    def fit(self, fitting: Fitting, extras: Sequence[pl.Callback]) -> None:
        if self.size > 1:
            _exchange(fitting)
        fitting.run(self.place, self.place.devices, extras)

    def follow(self) -> None:
        while fitting := _exchange(None):
            fitting.run(self.place, self.place.devices)


@contextmanager
def assemble(accelerator: str, devices: int) -> Iterator[Crew]:
    with ExitStack() as stack:
        if launched := _launcher():
            place, address = launched
        elif devices > 1:
            place, address = (
                Place(0, devices, devices),
                stack.enter_context(_helpers(accelerator, devices)),
            )
        else:
            yield Crew(Place())
            return
        crew = stack.enter_context(_joined(place, address, accelerator))
        yield crew
        if crew.leads:
            _exchange(None)


def _launcher() -> tuple[Place, str] | None:
    """This process's place and the meeting point, if torchrun or srun started several."""
    env = os.environ
    if "LOCAL_WORLD_SIZE" in env and int(env["WORLD_SIZE"]) > 1:
        return Place(
            *(int(env[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"))
        ), "env://"
    if (tasks := int(env.get("SLURM_STEP_NUM_TASKS", 1))) > 1:
        slurm = SLURMEnvironment(auto_requeue=False)
        place = Place(slurm.global_rank(), tasks, tasks // int(env["SLURM_STEP_NUM_NODES"]))
        return place, f"tcp://{slurm.main_address}:{slurm.main_port}"
    return None


@contextmanager
def _helpers(accelerator: str, devices: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        address = Path(folder, "ranks").as_uri()
        env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-P", "-m", __name__, address, accelerator, str(devices)]
        helpers = [subprocess.Popen([*command, str(rank)], env=env) for rank in range(1, devices)]
        try:
            yield address
        finally:
            for helper in helpers:
                helper.kill()
                helper.wait()


@contextmanager
def _joined(place: Place, address: str, accelerator: str) -> Iterator[Crew]:
    threads = torch.get_num_threads()
    if accelerator == "cuda":
        torch.cuda.set_device(place.local_rank())
    else:
        torch.set_num_threads(max(1, threads // place.devices))
    backend = "cpu:gloo,cuda:nccl" if accelerator == "cuda" else "gloo"
    distributed.init_process_group(
        backend, address, _PATIENCE, place.world_size(), place.global_rank()
    )
    try:
        yield Crew(place)
    finally:
        distributed.destroy_process_group()
        torch.set_num_threads(threads)


def _exchange(fitting: Fitting | None) -> Fitting | None:
    """Rank 0's next fitting; None ends the job."""
    box = [fitting]
    distributed.broadcast_object_list(box, device=torch.device("cpu"))
    return box[0]


if __name__ == "__main__":
    _address, _accelerator, _devices, _rank = sys.argv[1:]
    _place = Place(int(_rank), int(_devices), int(_devices))
    with short_errors(), _joined(_place, _address, _accelerator) as _crew:
        _crew.follow()
