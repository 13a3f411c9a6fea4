"""What the experiments have to do. Each job is described by all that it depends on, and no more.

A row's runs are `test`, `rest` for the other splits if they are to be segmented, and
`validation-N` for each candidate if it has several.
"""

import json
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cohortreg import layout
from cohortreg.config.learning import Training
from cohortreg.config.methods import NETWORKS, OwnSettings, own_key
from cohortreg.errors import InputError
from cohortreg.io.sheet import Sheet, read_sheet
from cohortreg.stages.experiments.between_subjects import chosen_subjects
from cohortreg.stages.experiments.config import (
    Between,
    BrainWeb,
    Experiments,
    OwnSheet,
    Pairs,
)
from cohortreg.stages.plan import (
    RESULTS,
    REVISIONS,
    Plan,
    device_for,
    fingerprint,
    training_job,
)

SHEET = "subjects.tsv"
# The `case` of a network's training figures.
TRAINING = "training"
TUNING = "tuning.json"


def mean_dice(scores: Path) -> float:
    rows = json.loads(scores.read_bytes())
    return statistics.fmean(row[3] for row in rows if row[1:3] == ["all", "dice"])


@dataclass(frozen=True)
class ExperimentPlan:
    config: Experiments

    @classmethod
    def load(cls, config: Mapping[str, Any], source: str = layout.CONFIG) -> Self:
        plan = cls(Experiments.checked(config, source))
        for name in plan.wanted:
            plan.data_job(name)
        return plan

    @property
    def root(self) -> Path:
        return RESULTS / self.config.name

    @property
    def wanted(self) -> list[str]:
        found = [name for name in self.config.datasets if name not in self.lacking_data]
        return [self.config.only] if self.config.only else found

    @property
    def lacking_data(self) -> list[str]:
        """The data sets that are left out, since the folder of real scans does not hold them."""
        home = Path(self.config.data).expanduser() if self.config.data else None
        return [
            name
            for name, source in self.config.datasets.items()
            if isinstance(source, Between) and source.in_data
            if home is None or not (home / source.sheet).exists()
        ]

    def has_pairs(self, name: str) -> bool:
        return isinstance(self.config.datasets[name], Pairs)

    def _between(self, source: Between) -> dict[str, Any]:
        """With its sheet's whole path."""
        if source.in_data and self.config.data is None:
            raise InputError(
                f"{source.sheet}: is looked for in the folder of real scans; name that"
            )
        home = Path(str(self.config.data)).expanduser() if source.in_data else Path()
        return source.model_dump(exclude=set(Pairs.model_fields)) | {
            "sheet": str(home / source.sheet)
        }

    @property
    def downloads(self) -> Path:
        return self.root / "downloads" / "brainweb"

    def downloaded(self, name: str) -> list[str]:
        """The folder that this data set has to fetch, if any."""
        fetched = isinstance(self.config.datasets[name], BrainWeb) and self.config.data is None
        return [str(self.downloads)] * fetched

    def data_job(self, name: str) -> str:
        source = self.config.datasets[name]
        job: dict[str, Any] = {"source": source.model_dump(exclude=set(Pairs.model_fields))}
        if isinstance(source, BrainWeb):
            data = Path(self.config.data or self.downloads).expanduser()
            if self.config.data and not data.is_dir():
                raise InputError(f"{data}: no such folder; name the one that holds brainweb")
            job["folder"] = str(data / "brainweb" if (data / "brainweb").is_dir() else data)
        if own := self.own_scans(name):
            job["files"] = fingerprint(own[1].subjects)
        if isinstance(source, Pairs):
            job["kind"] = source.kind
        if isinstance(source, Between):
            job["source"] = self._between(source)
            job["methods"] = REVISIONS["linear"], REVISIONS["mrf"]
        return json.dumps(job | {"seed": self.config.seed, "revision": REVISIONS["simulators"]})

    def method(self, name: str, row: str) -> str:
        return self.config.datasets[name].method(row)

    def device(self, name: str, row: str) -> str:
        return device_for(self.method(name, row), self.config.device)

    def candidates(self, name: str, row: str) -> list[dict[str, Any]]:
        return self.config.datasets[name].candidates(row)

    def sheet(self, name: str) -> Path:
        return self.root / name / "data" / SHEET

    def prior(self, name: str) -> Path:
        return self.root / name / layout.INTENSITY_PRIOR

    def model(self, name: str, row: str, candidate: int) -> Path:
        return self.root / name / "models" / f"{row}.{candidate}.npz"

    def run(self, name: str, row: str, run: str) -> Path:
        return self.root / name / "runs" / row / run

    def tuning_scores(self, name: str, row: str) -> list[Path]:
        count = len(self.candidates(name, row))
        runs = [f"validation-{number}" for number in range(count) if count > 1]
        return [self.run(name, row, run) / "scores.json" for run in runs]

    def _tried(self, name: str, row: str, run: str) -> list[int]:
        """The candidates that a run chooses from."""
        everything = list(range(len(self.candidates(name, row))))
        return everything if run in ("test", "rest") else [int(run.removeprefix("validation-"))]

    def training(self, name: str, row: str, candidate: int) -> dict[str, Any]:
        own = self.candidates(name, row)[candidate]
        return {key: value for key, value in own.items() if key in Training.model_fields}

    def training_job(self, name: str, row: str, candidate: int) -> str:
        training = self.training(name, row, candidate)
        return training_job(self.method(name, row), training, self.config.device)

    def run_inputs(self, name: str, row: str, run: str) -> list[Path]:
        learned = self.method(name, row) in NETWORKS
        models = [self.model(name, row, n) for n in self._tried(name, row, run) if learned]
        return [*models, *(self.tuning_scores(name, row) if run in ("test", "rest") else [])]

    def _settings(self, name: str, row: str, candidate: int) -> dict[str, Any]:
        method = self.method(name, row)
        settings: dict[str, Any] = {
            "method": method,
            "linear": "none",
            "device": self.device(name, row),
        }
        if method in NETWORKS:
            settings["model"] = str(self.model(name, row, candidate))
        if own := getattr(OwnSettings(), own_key(method), None):
            values = self.candidates(name, row)[candidate]
            settings[own_key(method)] = {key: values[key] for key in type(own).model_fields}
        return settings

    def run_job(self, name: str, row: str, run: str) -> str:
        tested = run in ("test", "rest")
        job = {
            "split": run if tested else "validation",
            "cases": None if tested else self.config.datasets[name].tuning_cases,
            "candidates": [self._settings(name, row, n) for n in self._tried(name, row, run)],
            "scores": self.tuning_scores(name, row) if tested else [],
            "revision": REVISIONS[self.method(name, row)],
        }
        return json.dumps(job, default=str)

    def test_scores(self, name: str) -> list[Path]:
        rows = self.config.datasets[name].rows
        if self.has_pairs(name):
            return [self.root / name / "pairs" / row / "scores.json" for row in rows]
        return [self.run(name, row, "test") / "scores.json" for row in rows]

    def deformation_prior(self, name: str) -> Path:
        return self.root / name / "priors" / layout.DEFORMATION_PRIOR

    def priors_job(self, name: str) -> str:
        source = self.config.datasets[name]
        assert isinstance(source, Pairs)
        job = {
            "kind": source.kind,
            "prior": source.prior.model_dump(),
            "cases": source.tuning_cases,
        }
        return json.dumps(job | {"revision": REVISIONS["deformation-prior"]})

    def pairs_job(self, name: str, row: str) -> str:
        candidates = [self._settings(name, row, n) for n in range(len(self.candidates(name, row)))]
        revisions = REVISIONS[self.method(name, row)], REVISIONS["scores"]
        job = json.loads(self.priors_job(name)) | {"candidates": candidates, "revision": revisions}
        return json.dumps(job)

    def own_scans(self, name: str) -> tuple[Path, Sheet] | None:
        """For a data set that is made from a user's scans: its sheet, and the rows that it uses."""
        source = self.config.datasets[name]
        if isinstance(source, Between):
            own = self._between(source)
            return Path(own["sheet"]), Sheet(*chosen_subjects(own))
        if isinstance(source, OwnSheet):
            return Path(source.sheet), read_sheet(Path(source.sheet))
        return None

    def files(self) -> list[Path]:
        """All that is read from outside the results."""
        files = [Path(self.config.data).expanduser()] if self.config.data else []
        for file, sheet in filter(None, map(self.own_scans, self.wanted)):
            files += [file, *(scan for s in sheet.subjects for scan in s.files.values())]
        return files

    def ceiling(self, name: str) -> Path:
        return self.root / name / "ceiling.json"

    def scores(self, name: str) -> list[Path]:
        ceiling = [] if self.has_pairs(name) else [self.ceiling(name)]
        return [*self.test_scores(name), *self.segmentations(name).values(), *ceiling]

    def segmentations(self, name: str) -> dict[str, Path]:
        source = self.config.datasets[name]
        rows = source.rows if source.segmentation else {}
        return {row: self.run(name, row, "segmentation") / "scores.json" for row in rows}

    def segmentation_job(self, name: str) -> str:
        settings = self.config.datasets[name].model_dump()["segmentation"]
        job = {"settings": settings, "device": self.config.device}
        return json.dumps(job | {"revision": REVISIONS["transbts"]})

    def tables(self, name: str) -> list[Path]:
        """Those that every such data set has."""
        source = self.config.datasets[name]
        kinds = ["dice"] * (source.has_truth and not self.has_pairs(name))
        kinds += ["accuracy"] * source.has_truth + ["segmentation"] * bool(source.segmentation)
        return [self.root / "tables" / f"{name}-{kind}.tsv" for kind in kinds]

    def chosen(self, name: str, row: str) -> int:
        """The candidate that the test cases were registered with."""
        return int(json.loads((self.run(name, row, "test") / "run.json").read_bytes())["candidate"])

    def figure(self, name: str, kind: str) -> list[Path]:
        return [self.root / "figures" / f"{name}-{kind}.{suffix}" for suffix in ("png", "pdf")]

    def title(self, name: str) -> str:
        return f"{name} ({self.config.datasets[name].described()}; preset {self.config.name})"

    def config_json(self) -> str:
        return self.config.model_dump_json(exclude={"only", "container", "cuda_container"})


def load_plan(config: Mapping[str, Any], source: str = layout.CONFIG) -> Plan | ExperimentPlan:
    """A config describes either a study or experiments."""
    return (ExperimentPlan if "datasets" in config else Plan).load(config, source)
