"""Building a timm network, with pretrained weights or not at all.

timm is slow to import and stage 2 does not need it, so it is imported where it is used.
"""

from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from slicestack.errors import UserError, require

_WEIGHTS = "model.safetensors"


def check_name(name: str) -> None:
    """Only timm's own architectures pass, so a name in a model folder can load nothing else."""
    import timm

    require(
        ":" not in name and timm.is_model(name),
        f"timm has no model {name}. Set encoder.name to one from timm.list_models().",
    )


def find_weights(name: str) -> Path:
    """The ImageNet weights of `name`. The network is used only if they are not yet on disk."""
    import timm

    check_name(name)
    try:
        repository = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None) or f"timm/{name}"
        cached = try_to_load_from_cache(repository, _WEIGHTS)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, _WEIGHTS))
    except Exception as error:
        raise UserError(
            f"The pretrained weights of {name} could not be downloaded ({type(error).__name__}). "
            f"Check the name and the connection, or fetch {_WEIGHTS} from "
            f"huggingface.co/timm/{name} on another machine and set encoder.weights=FILE."
        ) from error


def create_backbone(name: str, size: int, weights: Path | None) -> Any:
    """A one-channel network without its head; timm sums the weights of the three colours."""
    import timm

    check_name(name)
    settings = timm.get_pretrained_cfg(name)
    options: dict[str, Any] = {"img_size": size} if settings and settings.fixed_input_size else {}
    if weights is None:
        return timm.create_model(name, in_chans=1, num_classes=0, **options)
    options["pretrained_cfg_overlay"] = {"file": str(weights), "custom_load": False}
    try:
        return timm.create_model(name, pretrained=True, in_chans=1, num_classes=0, **options)
    except Exception as error:
        raise UserError(
            f"{weights} does not hold weights for {name} ({str(error).splitlines()[0][:120]}). "
            "Set encoder.name to the timm model that the file is for."
        ) from error


def is_resnet(backbone: Any) -> bool:
    from timm.models.resnet import ResNet

    return isinstance(backbone, ResNet)


def cut_stages(backbone: Any, count: int | None) -> int:
    """Remove a network's last stages, and return how many.

    The last stage of a ResNet sees a whole slice at once and has three quarters of the weights.
    With few scans it learns to recognise patients, so leaving it out is faster and more accurate.
    """
    count = int(is_resnet(backbone)) if count is None else count
    if count:
        require(
            hasattr(backbone, "prune_intermediate_layers") and count < len(backbone.feature_info),
            f"{count} stages cannot be cut off this encoder. Lower encoder.drop_stages.",
        )
        backbone.prune_intermediate_layers(
            [len(backbone.feature_info) - 1 - count], prune_norm=True
        )
    return count
