"""A config such as `reduced.yaml`. config/README.md explains each key."""

import itertools
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field, model_validator

from cohortreg.config import NETWORKS, Ape, MethodName, Number, Strict, Syn, Training, Workflow
from cohortreg.errors import InputError

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")]
Sizes = list[Annotated[int, Field(ge=1)]]
OWN_SETTINGS: dict[str, type[Strict]] = {
    "syn": Syn,
    "ape": Ape,
    **dict.fromkeys(NETWORKS, Training),
}


class Row(Strict):
    """One line of the tables. Every combination of the values in `tune` is a candidate."""

    method: MethodName | None = None
    settings: dict[str, Any] = {}
    tune: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}


class Source(Strict):
    """What every data set has beside its scans."""

    # By label id; a user's labels go by their numbers.
    structures: ClassVar[tuple[str, ...]] = ()
    nature: ClassVar[str] = "simulated"

    training: dict[str, Any] = {}
    rows: dict[Name, Row] = Field(min_length=1)
    tuning_cases: int | None = Field(None, ge=1)

    def structure(self, label: int) -> str:
        return self.structures[label] if self.structures else str(label)

    def method(self, row: str) -> str:
        return self.rows[row].method or row

    def candidates(self, row: str) -> list[dict[str, Any]]:
        """Each candidate's settings, with their defaults."""
        own, method = self.rows[row], self.method(row)
        if method not in get_args(MethodName):
            raise InputError(f"{row}: is no method; say which method this row runs")
        shared = self.training if method in NETWORKS else {}
        choices = [
            dict(zip(own.tune, c, strict=True)) for c in itertools.product(*own.tune.values())
        ]
        kind = OWN_SETTINGS.get(method, Strict)
        return [kind.checked(shared | own.settings | c, row).model_dump() for c in choices]

    @model_validator(mode="after")
    def _rows_can_run(self) -> Self:
        for row in self.rows:
            self.candidates(row)
        return self


class BrainWeb(Source):
    structures = "Background", "CSF", "GM", "WM"
    nature = "simulated, one anatomy"

    source: Literal["brainweb"]
    cases: Sizes = Field([252, 36, 72], min_length=3, max_length=3)


class Carotid(Source):
    structures = "Background", "VL", "VM", "Cal", "Lip", "Hem"

    source: Literal["carotid"]
    cases: Sizes = Field([160, 25, 45], min_length=3, max_length=3)
    shape: list[Annotated[int, Field(ge=16, le=128)]] = Field(
        [128, 128, 32], min_length=3, max_length=3
    )


class OwnSheet(Source):
    nature = "simulated misalignment"

    source: Literal["sheet"]
    sheet: str
    reference: str | None = None
    linear: Literal["none", "rigid", "affine"] = "rigid"
    spacing_mm: Number | None = Field(None, gt=0)
    shape: Sizes | None = Field(None, min_length=2, max_length=3)
    copies: int = Field(4, ge=1, le=1000)
    control_spacing_mm: Number = Field(40.0, gt=0)
    reach_mm: Number = Field(6.0, gt=0)

    @model_validator(mode="after")
    def _cannot_fold(self) -> Self:
        if self.reach_mm > 0.4 * self.control_spacing_mm:
            raise ValueError("reach_mm past 0.4 of control_spacing_mm could fold the scans")
        return self


DataSet = Annotated[BrainWeb | Carotid | OwnSheet, Field(discriminator="source")]


class Experiments(Workflow):
    name: Name
    datasets: dict[Name, DataSet] = Field(min_length=1)
    only: str | None = None
    data: str | None = None
    brainweb_site: str = "https://brainweb.bic.mni.mcgill.ca/cgi/brainweb1"
    seed: int = Field(0, ge=0)
    threads: int = Field(1, ge=1)

    @model_validator(mode="after")
    def _names_fit(self) -> Self:
        if self.only is not None and self.only not in self.datasets:
            raise ValueError(f"{self.only} is no data set; choose from {', '.join(self.datasets)}")
        if taken := {"tables", "figures", "logs", "downloads"} & set(self.datasets):
            raise ValueError(
                f"a folder of the results is called {taken.pop()}; rename that data set"
            )
        return self
