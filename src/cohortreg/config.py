"""Settings, validated alike for the command, the Python API and the Snakefile."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from cohortreg.errors import InputError, first_line

MethodName = Literal["joint", "linear", "syn", "identity"]
LinearStage = Literal["none", "rigid", "affine"]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]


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
            near = difflib.get_close_matches(key, cls.model_fields, n=1)
            return f"{key} is not a setting; " + (
                f"did you mean {near[0]}?" if near else "remove it"
            )
        if mistake["type"] == "string_pattern_mismatch":
            return f"{key} is {mistake['input']!r}, but should be auto, cpu, cuda or cuda:N"
        rule = mistake["msg"].removeprefix("Input ").removeprefix("Value error, ")
        return f"{key} is {mistake['input']!r}, but {rule}" if key else rule


class Settings(Strict):
    """How to register one subject."""

    method: MethodName = "joint"
    linear: LinearStage = "rigid"
    device: Device = "auto"
    threads: int | None = Field(None, ge=1)


class Demo(Strict):
    """A simulated cohort, in place of a sheet."""

    subjects: int = Field(4, ge=1, le=999)
    spacing_mm: float = Field(2.0, ge=1, le=6)
    seed: int = Field(0, ge=0)


class Study(Strict):
    """A `config.yaml`."""

    format: Literal[1] = 1
    sheet: str | None = None
    demo: Demo | None = None
    reference: str | None = None
    methods: list[MethodName] = Field(["joint"], min_length=1)
    linear: LinearStage = "rigid"
    device: Device = "auto"
    threads: int = Field(2, ge=1)

    @model_validator(mode="after")
    def _one_cohort(self) -> Self:
        if (self.sheet is None) == (self.demo is None):
            raise ValueError("set either sheet or demo")
        if self.demo and self.reference not in (None, "T1"):
            raise ValueError("the demo's truth is known only with T1 as the reference")
        return self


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
