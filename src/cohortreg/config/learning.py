"""How to learn a network or a deformation prior from a cohort."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from cohortreg.config.methods import NEED_EVERY_CONTRAST, TRAINED_ON_LABELS, WITH_MIXTURE
from cohortreg.config.strict import Number, Strict

# A small cohort is gone through several times in an epoch, each time with other patches.
FEWEST_IN_EPOCH = 128
# The U-Net takes sides that are multiples of this.
PATCH_MULTIPLE = 16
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


class PriorLearning(Strict):
    """How to learn a deformation prior."""

    spacing_mm: Number | None = Field(default=None, gt=0)
    levels: int = Field(default=3, ge=1, le=6)
    penalty: Number = Field(default=1.0, gt=0)
    teacher: Literal["joint", "mrf"] = "joint"
