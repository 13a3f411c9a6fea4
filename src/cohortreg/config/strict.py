"""Settings that are checked as a whole, and the forms in which users type them."""

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cohortreg.errors import InputError, first_line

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
