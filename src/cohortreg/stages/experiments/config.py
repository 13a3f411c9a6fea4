"""A config such as `reduced.yaml`. config/README.md explains each key."""

import itertools
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field, model_validator

from cohortreg.config.learning import PriorLearning, Segmentation, Training
from cohortreg.config.methods import NETWORKS, PRIORS, MethodName, Mrf, OwnSettings, own_key
from cohortreg.config.runs import Workflow
from cohortreg.config.strict import Number, Strict
from cohortreg.errors import InputError

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")]
Sizes = list[Annotated[int, Field(ge=1)]]


def _without(values: dict[str, Any], kind: type[Strict]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in kind.model_fields}


class Row(Strict):
    """One line of the tables. Every combination of the values in `tune` is a candidate."""

    method: MethodName | None = None
    settings: dict[str, Any] = {}
    tune: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}


class Source(Strict):
    """What every data set has beside its scans."""

    # By label id; a user's labels go by their numbers.
    structures: ClassVar[tuple[str, ...]] = ()

    training: dict[str, Any] = {}
    rows: dict[Name, Row] = Field(min_length=1)
    tuning_cases: int | None = Field(None, ge=1)
    segmentation: Segmentation | None = None

    @property
    def has_truth(self) -> bool:
        return True

    def described(self) -> str:
        return "simulated"

    def structure(self, label: int) -> str:
        return self.structures[label] if self.structures else str(label)

    def method(self, row: str) -> str:
        return self.rows[row].method or row

    def candidates(self, row: str) -> list[dict[str, Any]]:
        """Each candidate's settings, with their defaults."""
        own, method = self.rows[row], self.method(row)
        if method not in get_args(MethodName):
            raise InputError(f"{row}: is no method; say which method this row runs")
        choices = [
            own.settings | dict(zip(own.tune, c, strict=True))
            for c in itertools.product(*own.tune.values())
        ]
        kind = type(getattr(OwnSettings(), own_key(method), Strict()))
        if method not in NETWORKS:
            return [
                kind.checked(self.shared(kind) | choice, row).model_dump() for choice in choices
            ]
        # A network's row mixes the keys of its training with those of its use.
        return [
            Training.checked(self.training | _without(c, kind), row).for_method(method)
            | kind.checked({k: c[k] for k in kind.model_fields if k in c}, row).model_dump()
            for c in choices
        ]

    def shared(self, kind: type[Strict]) -> dict[str, Any]:
        """What the data set fixes for every method with such settings."""
        return {}

    @model_validator(mode="after")
    def _rows_can_run(self) -> Self:
        for row in self.rows:
            self.candidates(row)
            if self.method(row) in PRIORS and not isinstance(self, Pairs):
                raise ValueError(
                    f"{row} needs a deformation prior, which only bone and between learn"
                )
        return self


class BrainWeb(Source):
    structures = "Background", "CSF", "GM", "WM"

    source: Literal["brainweb"]
    cases: Sizes = Field([252, 36, 72], min_length=3, max_length=3)

    def described(self) -> str:
        return "simulated, one anatomy"


class Carotid(Source):
    structures = "Background", "VL", "VM", "Cal", "Lip", "Hem"

    source: Literal["carotid"]
    cases: Sizes = Field([160, 25, 45], min_length=3, max_length=3)
    shape: list[Annotated[int, Field(ge=16, le=128)]] = Field(
        [128, 128, 32], min_length=3, max_length=3
    )


class CarotidClinical(Carotid):
    source: Literal["carotid-clinical"]  # type: ignore[assignment]

    def described(self) -> str:
        return "simulated, in place of clinical scans"


class OwnSheet(Source):
    source: Literal["sheet"]
    sheet: str
    reference: str | None = None
    linear: Literal["none", "rigid", "affine"] = "rigid"
    spacing_mm: Number | None = Field(None, gt=0)
    shape: Sizes | None = Field(None, min_length=2, max_length=3)
    misalign: bool = True
    copies: int = Field(4, ge=1, le=1000)
    control_spacing_mm: Number = Field(40.0, gt=0)
    reach_mm: Number = Field(6.0, gt=0)

    @property
    def has_truth(self) -> bool:
        return self.misalign

    def described(self) -> str:
        return "simulated misalignment" if self.misalign else "as acquired"

    @model_validator(mode="after")
    def _can_be_scored(self) -> Self:
        if not self.misalign and self.segmentation is None:
            raise ValueError("with misalign: false only segmentation can judge; add that key")
        if not self.misalign and any(row.tune for row in self.rows.values()):
            raise ValueError("with misalign: false there is no truth to tune by; remove tune")
        if self.reach_mm > 0.4 * self.control_spacing_mm:
            raise ValueError("reach_mm past 0.4 of control_spacing_mm could fold the scans")
        return self


class Pairs(Source):
    """A data set of Glocker et al. 2009. `mrf` has the lattices of its prior."""

    kind: ClassVar[str]

    prior: PriorLearning = PriorLearning()

    def shared(self, kind: type[Strict]) -> dict[str, Any]:
        return self.prior.model_dump(include={"spacing_mm", "levels"}) if kind is Mrf else {}

    @model_validator(mode="after")
    def _trains_no_network(self) -> Self:
        needy = {*NETWORKS, "joint-labels"} & {*map(self.method, self.rows)}
        if needy or self.segmentation:
            raise ValueError(f"pairs have no labels or groups for {min(needy or {'segmentation'})}")
        return self


class Bone(Pairs):
    kind = "bone"

    source: Literal["bone"]
    cases: list[Annotated[int, Field(ge=3)]] = Field([400, 100], min_length=2, max_length=2)
    noise: Number = Field(0.1, ge=0)
    corrupted: bool = False


class Degrade(Strict):
    voxels: int = Field(64, ge=8)
    noise: Number = Field(0.2, ge=0)


class Between(Pairs):
    kind = "between"

    source: Literal["between"]
    sheet: str
    in_data: bool = False
    template: Annotated[str, Field(strict=False, coerce_numbers_to_str=True)]
    good: str | None = None
    poor: str | None = None
    spacing_mm: Number = Field(2.5, gt=0)
    degrade: Degrade | None = None
    teacher: Mrf = Mrf(cost="ncc")

    def described(self) -> str:
        return "real scans" + ", with simulated degradation" * bool(self.degrade)


DataSet = Annotated[
    BrainWeb | Carotid | CarotidClinical | OwnSheet | Bone | Between, Field(discriminator="source")
]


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
