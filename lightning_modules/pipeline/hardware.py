"""What to train on, and in which precision."""

from typing import Literal

import torch

from conf.schema import Hardware
from slicestack.errors import require

Precision = Literal["32-true", "bf16-mixed", "16-mixed", 32]


def accelerator(hardware: Hardware) -> str:
    found = torch.cuda.is_available()
    require(
        found or hardware.accelerator in ("auto", "cpu"),
        "No GPU is usable. Set trainer.accelerator=cpu.",
    )
    return "cuda" if found and hardware.accelerator != "cpu" else "cpu"


def devices(hardware: Hardware) -> int:
    if accelerator(hardware) == "cpu":
        return 1 if hardware.devices == "all" else hardware.devices
    present = torch.cuda.device_count()
    wanted = present if hardware.devices == "all" else hardware.devices
    require(
        wanted <= present, f"trainer.devices is {wanted}, but there are {present} GPUs. Lower it."
    )
    return wanted


def precision(hardware: Hardware, stage: str) -> Precision:
    """Emulated half precision is slower than float32, so `auto` uses only the native kind."""
    # On a CPU, torch 2.14 gives wrong bf16 weight gradients for a 3D convolution over two slices.
    if stage == "aggregate" or (stage == "volume" and accelerator(hardware) == "cpu"):
        return "32-true"
    if hardware.precision != "auto":
        return hardware.precision
    if accelerator(hardware) == "cuda":
        generation = torch.cuda.get_device_capability()[0]
        return "bf16-mixed" if generation >= 8 else "16-mixed" if generation == 7 else "32-true"
    return "bf16-mixed" if torch.cpu._is_avx512_bf16_supported() else "32-true"
