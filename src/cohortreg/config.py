"""Settings, validated alike for the command, the Python API and the Snakefile."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from cohortreg.errors import InputError, first_line

NetworkName = Literal["gmm-coregnet", "pyramid-net", "voxelmorph", "x-coreg"]
PriorName = Literal["mrf-prior", "joint-prior", "prior-mean"]
LearnedName = Literal[NetworkName, PriorName]
MethodName = Literal[
    "joint", "joint-labels", "linear", "mrf", "syn", "ape", "identity", LearnedName
]
PRIORS: tuple[str, ...] = get_args(PriorName)
LEARNED: tuple[str, ...] = get_args(LearnedName)
NETWORKS: tuple[str, ...] = get_args(NetworkName)
TRAINED_ON_LABELS = ("gmm-coregnet", "x-coreg")
WITH_MIXTURE = ("gmm-coregnet", "pyramid-net")
NEED_EVERY_CONTRAST = ("gmm-coregnet", "voxelmorph", "x-coreg")
# A small cohort is gone through several times in an epoch, each time with other patches.
FEWEST_IN_EPOCH = 128
# The U-Net takes sides that are multiples of this.
PATCH_MULTIPLE = 16
LinearStage = Literal["none", "rigid", "affine"]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
# PyYAML leaves 1e-4 as text.
Number = Annotated[float, Field(strict=False, allow_inf_nan=False)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    @classmethod
    def checked(cls, values: Mapping[str, Any], source: str) -> Self:
        """Validate, and report every mistake at once under the name of its `source`."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise InputError(
                "\n".join(f"{source}: {cls._explain(mistake)}" for mistake in error.errors())
            ) from None

    @classmethod
    def _explain(cls, mistake: Mapping[str, Any]) -> str:
        key = ".".join(map(str, mistake["loc"]))
        if mistake["type"] == "extra_forbidden":
            *within, typed = mistake["loc"]
            known = _keys(Strict) - {typed} if within else cls.model_fields
            near = difflib.get_close_matches(typed, known, n=1)
            return f"{key} is not a setting; " + (
                f"did you mean {near[0]}?" if near else "remove it"
            )
        if mistake["type"] == "string_pattern_mismatch":
            forms = "auto, cpu, cuda or cuda:N" if key == "device" else "letters, digits and . _ -"
            return f"{key} is {mistake['input']!r}, but should be {forms}"
        if mistake["type"] == "missing":
            return f"{key} is missing; add it"
        rule = mistake["msg"].removeprefix("Input ").removeprefix("Value error, ")
        return f"{key} is {mistake['input']!r}, but {rule}" if key else rule


def _keys(kind: type[Strict]) -> set[str]:
    return set(kind.model_fields).union(*map(_keys, kind.__subclasses__()))


class Syn(Strict):
    """ANTsPy's own settings, at its defaults, and the seed of its sampling."""

    reg_iterations: list[Annotated[int, Field(ge=0)]] = Field(default=[40, 20, 0], min_length=1)
    grad_step: Number = Field(default=0.2, gt=0)
    flow_sigma: Number = Field(default=3.0, ge=0)
    total_sigma: Number = Field(default=0.0, ge=0)
    syn_sampling: int = Field(default=32, ge=4)
    seed: int = Field(default=1, ge=1)


class Ape(Strict):
    spacing_mm: Number = Field(default=16.0, gt=0)
    bending: Number = Field(default=10_000.0, ge=0)
    steps: int = Field(default=60, ge=1)
    seed: int = Field(default=0, ge=0)


class Discrete(Strict):
    """What `mrf` and `mrf-prior` share."""

    WEIGHTS: ClassVar[dict[str, float]]

    cost: Literal["mi", "ncc", "ssd"] = "mi"
    weight: Number | None = Field(default=None, ge=0)
    rounds: int = Field(default=10, ge=1, le=100)
    eliminate: bool = True

    @property
    def pairwise_weight(self) -> float:
        """The paper's λ."""
        return self.WEIGHTS[self.cost] if self.weight is None else self.weight


class Mrf(Discrete):
    WEIGHTS = {"mi": 0.3, "ncc": 0.1, "ssd": 0.01}

    spacing_mm: Number | None = Field(default=None, gt=0)
    levels: int = Field(default=3, ge=1, le=6)


class MrfPrior(Discrete):
    WEIGHTS = {"mi": 0.003, "ncc": 0.003, "ssd": 0.001}

    form: Literal["norm", "vector"] = "norm"


class JointPrior(Strict):
    cost: Literal["local", "ssd"] = "local"
    weight: Number = Field(default=1.0, gt=0)


class PyramidNet(Strict):
    polish: int = Field(default=0, ge=0, le=100)


class PriorLearning(Strict):
    """How to learn a deformation prior."""

    spacing_mm: Number | None = Field(default=None, gt=0)
    levels: int = Field(default=3, ge=1, le=6)
    penalty: Number = Field(default=1.0, gt=0)
    teacher: Literal["joint", "mrf"] = "joint"


class OwnSettings(Strict):
    """The settings of each method that has any, under its name with `_` for `-`."""

    syn: Syn = Syn()
    ape: Ape = Ape()
    mrf: Mrf = Mrf()
    mrf_prior: MrfPrior = MrfPrior()
    joint_prior: JointPrior = JointPrior()
    pyramid_net: PyramidNet = PyramidNet()


def own_key(method: str) -> str:
    return method.replace("-", "_")


# It learns in a few hundred steps.
OWN_DEFAULTS = {"pyramid-net": {"epochs": 6, "learning_rate": 0.004}}
READ_BY = {
    "jitter_voxels": NEED_EVERY_CONTRAST,
    "background": TRAINED_ON_LABELS,
    "bending": NEED_EVERY_CONTRAST,
    "dispersion": WITH_MIXTURE,
    "label": ("gmm-coregnet",),
    "refresh_epochs": WITH_MIXTURE,
    "taught_subjects": ("pyramid-net",),
}


class Training(Strict):
    """How to train a network; config/README.md explains each key."""

    epochs: int = Field(default=40, ge=1)
    batch: int = Field(default=2, ge=1, le=256)
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: Number = Field(default=0.001, gt=0, le=1)
    schedule: Literal["trapezoid", "constant", "polynomial"] = "trapezoid"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    spacing_mm: Number | None = Field(default=None, gt=0)
    patch_voxels: int | None = Field(default=None, ge=16, le=512, multiple_of=PATCH_MULTIPLE)
    mirror: bool = True
    jitter_voxels: int = Field(default=0, ge=0, le=16)
    background: bool = True
    bending: Number = Field(default=100.0, ge=0)
    dispersion: Number = Field(default=2.0, ge=0)
    label: Number = Field(default=1.0, ge=0)
    refresh_epochs: int = Field(default=10, ge=1)
    taught_subjects: int = Field(default=64, ge=1)
    capture: bool = True
    seed: int = Field(default=0, ge=0)

    def for_method(self, method: str) -> dict[str, Any]:
        """With the method's own defaults, and without the keys that it does not read."""
        values = (
            self.model_dump() | OWN_DEFAULTS.get(method, {}) | self.model_dump(exclude_unset=True)
        )
        return {key: value for key, value in values.items() if method in READ_BY.get(key, [method])}

    def patch(self, shape: Sequence[int]) -> tuple[int, ...]:
        """The shape that a network sees of subjects this large."""
        side = self.patch_voxels or (192 if len(shape) == 2 else 48)
        return tuple(min(side, size + -size % PATCH_MULTIPLE) for size in shape)


class Segmentation(Training):
    """How to train TransBTS, and its sizes. The defaults are those of Wang et al. 2021."""

    optimiser: Literal["muon", "adam"] = "adam"
    learning_rate: Number = Field(default=0.0002, gt=0, le=1)
    schedule: Literal["trapezoid", "constant", "polynomial"] = "polynomial"
    width: int = Field(default=16, ge=1, le=128)
    token_width: int = Field(default=512, ge=1, le=2048)
    mlp_width: int = Field(default=4096, ge=1, le=16384)
    layers: int = Field(default=4, ge=1, le=32)
    heads: int = Field(default=8, ge=1)
    input_dropout: Number = Field(default=0.2, ge=0, lt=1)
    cross_entropy: Number = Field(default=0.0, ge=0)

    @model_validator(mode="after")
    def _heads_share_tokens(self) -> Self:
        if self.token_width % self.heads:
            raise ValueError("token_width should be a multiple of heads")
        return self


class Settings(OwnSettings):
    """How to register one subject."""

    method: MethodName = "joint"
    linear: LinearStage = "rigid"
    device: Device = "auto"
    threads: int | None = Field(default=None, ge=1)
    model: str | None = None

    @model_validator(mode="after")
    def _model_if_learned(self) -> Self:
        if self.method in LEARNED and self.model is None:
            raise ValueError(f"{self.method} needs a model; make one with cohortreg fit")
        if self.method not in LEARNED and self.model is not None:
            raise ValueError(f"{self.method} takes no model; name the method that it was made for")
        return self

    def in_effect(self) -> dict[str, Any]:
        """Without the settings of other methods."""
        others = set(OwnSettings.model_fields) - {own_key(self.method)}
        return self.model_dump(exclude=others, exclude_none=True)


class Fit(Strict):
    """What `fit` takes beside `Training` or `PriorLearning`, and `Settings`."""

    method: LearnedName
    reference: str | None


class Demo(Strict):
    """A simulated cohort, in place of a sheet."""

    subjects: int = Field(default=4, ge=1, le=999)
    spacing_mm: float = Field(default=2.0, ge=1, le=6)
    seed: int = Field(default=0, ge=0)


class Workflow(Strict):
    """What every config has."""

    format: Literal[1] = 1
    device: Device = "auto"
    container: str | None = None
    cuda_container: str | None = None


class Study(Workflow, OwnSettings):
    """A `config.yaml`."""

    sheet: str | None = None
    demo: Demo | None = None
    reference: str | None = None
    methods: list[MethodName] = Field(default=["joint"], min_length=1)
    linear: LinearStage = "rigid"
    threads: int = Field(default=2, ge=1)
    models: dict[LearnedName, str] = {}
    training: Training = Training()
    prior: PriorLearning = PriorLearning()

    @model_validator(mode="after")
    def _one_cohort(self) -> Self:
        if (self.sheet is None) == (self.demo is None):
            raise ValueError("set either sheet or demo")
        if self.demo and self.reference not in (None, "T1"):
            raise ValueError("the demo's truth is known only with T1 as the reference")
        if self.demo and (learned := set(self.methods) & {*LEARNED, "joint-labels"}):
            raise ValueError(f"{min(learned)} needs a sheet; the demo has no labels or splits")
        return self


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`key=value`, where the value is written as in a config."""
    values = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals or not re.fullmatch(r"[\w.+-]+|\[[\d, ]*\]", value):
            raise InputError(f"--set {assignment}: write it as KEY=VALUE, such as bending=20")
        values[key] = yaml.safe_load(value)
    return values


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        where = getattr(error, "problem_mark", None)
        line = f", line {where.line + 1}" if where else ""
        raise InputError(f"{path}{line}: not valid YAML ({first_line(error)}); mend it") from None
    if not isinstance(values, dict):
        raise InputError(f"{path}: should hold lines of the form `key: value`")
    return values
