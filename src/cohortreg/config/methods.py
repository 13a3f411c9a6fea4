"""The methods' names, and the settings that each has of its own."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, get_args

from pydantic import Field

from cohortreg.config.strict import Number, Strict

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
NEED_EVERY_CONTRAST = U_NETS = ("gmm-coregnet", "voxelmorph", "x-coreg")


def only_taught(networks: Sequence[str]) -> bool:
    """Whether `joint` teaches them all, so that a few subjects at a coarse size will do."""
    return set(networks) == {"pyramid-net"}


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
    WEIGHTS = {"mi": 2.0, "ncc": 0.1, "ssd": 0.01}

    spacing_mm: Number | None = Field(default=None, gt=0)
    levels: int = Field(default=3, ge=1, le=6)


class MrfPrior(Discrete):
    WEIGHTS = {"mi": 0.01, "ncc": 0.03, "ssd": 0.001}

    form: Literal["norm", "vector"] = "norm"


class JointPrior(Strict):
    cost: Literal["local", "ssd"] = "local"
    weight: Number = Field(default=1.0, gt=0)


class PyramidNet(Strict):
    polish: int = Field(default=0, ge=0, le=100)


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
