"""What one registration, one fit and one study take."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from cohortreg.config.learning import PriorLearning, Training
from cohortreg.config.methods import LEARNED, LearnedName, MethodName, OwnSettings, own_key
from cohortreg.config.strict import Strict

LinearStage = Literal["none", "rigid", "affine"]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]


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
