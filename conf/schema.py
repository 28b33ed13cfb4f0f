"""The typed form of the config. Unknown keys and bad values stop a run before any work."""

import difflib
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from slicestack.cohort.phantom import Phantom
from slicestack.cohort.splits import SplitRule
from slicestack.errors import UserError, require
from slicestack.scans.prepare import Preparation

Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    def updated(self, key: str, value: object) -> Self:
        """A copy with another value under a dotted key."""
        name, _, rest = key.partition(".")
        own = getattr(self, name).updated(rest, value) if rest else value
        return self.model_copy(update={name: own})


class Stage(Section):
    name: Literal["all", "slice", "aggregate", "finetune", "volume"]


class Data(Section):
    kind: Literal["phantom", "mosmed", "folders", "table"]
    default_task: str
    size: int
    depth: int
    window: Any
    crop: bool = False
    root: str | None = None
    labels: str | None = None
    series: str = ""
    columns: dict[str, str | None] = Field(default_factory=dict)
    clinical: tuple[str, ...] = ()
    phantom: Phantom | None = None

    @property
    def preparation(self) -> Preparation:
        return Preparation(size=self.size, depth=self.depth, window=self.window, crop=self.crop)


class TaskChoice(Section):
    name: str
    positive: str | bool | None = None  # YAML reads the label true as a boolean.


class Splitting(Section):
    seed: int
    test: float
    val: float
    folds: int
    fold: int | None
    file: str | None

    @property
    def rule(self) -> SplitRule:
        return SplitRule(seed=self.seed, test=self.test, val=self.val, folds=self.folds)


class EncoderChoice(Section):
    name: str
    pretrained: bool
    drop_stages: Annotated[int, Field(ge=0)] | None
    weights: str | None
    checkpoint: str | None


class Embedding(Section):
    stages: Count = 1
    frozen: bool = False
    mirror: bool = False
    histograms: bool = False
    lesions: bool = False

    @property
    def plain(self) -> bool:
        return self == Embedding()


class Network(Section):
    """A `_target_` and its arguments, which are checked by building it."""

    model_config = ConfigDict(extra="allow")
    name: str


class Augment(Section):
    rotation: Annotated[float, Field(ge=0, le=180)]
    scale: Annotated[float, Field(ge=0, lt=1)]
    shift: Annotated[float, Field(ge=0)] | None
    noise: Share
    flip: bool
    kernel: Share


class Recipe(Section):
    epochs: Count | None
    batch_size: Count
    lr: Annotated[float, Field(gt=0)]
    weight_decay: Annotated[float, Field(ge=0)]
    schedule: Literal["one_cycle", "constant"]


class ContrastiveRecipe(Recipe):
    epochs: Annotated[int, Field(ge=0)]


class SliceRecipe(Recipe):
    head_lr_factor: Annotated[float, Field(gt=0)]
    bag: Count
    multi_instance: bool
    masks: bool
    centred: bool = False
    averaged: bool = False
    outlines: bool = False
    masked_share: Annotated[float, Field(ge=0, lt=1)] = 0

    @property
    def outlining(self) -> bool:
        return self.masks and self.outlines


class AggregateRecipe(Recipe):
    standardise: bool
    slice_head: bool = False
    histogram_lr_factor: Annotated[float, Field(gt=0)] = 1


class FinetuneRecipe(Recipe):
    blocks: Count


class Calibrating(Section):
    sensitivity: Annotated[float, Field(gt=0, le=1)] | None


class Hardware(Section):
    accelerator: Literal["auto", "cpu", "cuda", "gpu"]
    devices: Count | Literal["all"]
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed", 32]
    max_epochs: Count | None
    compile: bool
    store_on_device: bool


class Logger(Section):
    mode: Literal["offline", "online", "disabled"]
    project: str = "slicestack"
    entity: str | None = None
    group: str | None = None
    log_scans: bool = False


# The settings that each release added, newest first, with what they were in older runs.
ADDED: tuple[dict[str, object], ...] = (
    {"slice.masked_share": 0, "embedding.lesions": False, "aggregate.histogram_lr_factor": 1},
    {"slice.outlines": False},
    {"embedding.histograms": False, "slice.averaged": False},
    {"slice.centred": False, "aggregate.slice_head": False},
    {"data.crop": False, "embedding": Embedding()},
)


class Settings(Section):
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    work_dir: str
    run_dir: str | None
    stage: Stage
    data: Data
    task: TaskChoice
    split: Splitting
    encoder: EncoderChoice
    embedding: Embedding
    aggregator: Network
    network: Network
    augment: Augment
    contrastive: ContrastiveRecipe
    slice: SliceRecipe
    aggregate: AggregateRecipe
    finetune: FinetuneRecipe
    volume: Recipe
    calibration: Calibrating
    trainer: Hardware
    logger: Logger

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        _, rule = self.data.preparation, self.split.rule  # Each checks its own values.
        require(
            self.split.fold is None or 0 <= self.split.fold < rule.folds,
            f"split.fold is {self.split.fold}, but split.folds={rule.folds} has the folds 0 to "
            f"{rule.folds - 1}.",
        )
        require(
            (self.stage.name, self.aggregator.name) != ("finetune", "vote"),
            "stage=finetune needs an aggregator that learns. Choose one other than vote.",
        )
        return self

    def deciding(self) -> dict[str, Any]:
        """The settings that decide a result, by dotted key. The data is compared by content."""
        incidental: dict[str, Any] = {
            **dict.fromkeys(("work_dir", "run_dir", "logger"), True),
            "data": {"root", "labels"},
            "split": {"fold"},
        }
        dotted = _dotted(self.model_dump(mode="json", exclude=incidental))
        # Runs from before a setting record none of it, and had it off.
        off = tuple(
            f"{key}."
            for added in ADDED
            for key, before in added.items()
            if attrgetter(key)(self) == before
        )
        return {key: value for key, value in dotted.items() if not f"{key}.".startswith(off)}


def as_path(setting: str) -> Path:
    """Shells leave the ~ in key=~/path alone."""
    return Path(setting).expanduser()


def parse(config: DictConfig) -> Settings:
    try:
        plain = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        return Settings.model_validate(plain)
    except OmegaConfBaseException as error:
        raise UserError(f"The config cannot be resolved: {error}") from error
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part) for part in problem["loc"] if "[" not in str(part))
        if problem["type"] not in ("extra_forbidden", "unexpected_keyword_argument"):
            raise UserError(f"{key} is {problem['input']!r}. {problem['msg']}.") from error
        raise UserError(unknown_key(key, config)) from error


def unknown_key(key: str, config: DictConfig) -> str:
    known = [name for name in _dotted(OmegaConf.to_container(config)) if name != key]
    near = difflib.get_close_matches(key, known, 1)
    advice = f"Did you mean {near[0]}?" if near else "See --help."
    return f"There is no setting {key}. {advice}"


def _dotted(tree: Any, prefix: str = "") -> dict[str, Any]:
    if not isinstance(tree, dict):
        return {prefix[:-1]: tree}
    return {k: v for key, part in tree.items() for k, v in _dotted(part, f"{prefix}{key}.").items()}
