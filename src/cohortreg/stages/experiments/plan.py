"""What the experiments have to do. Each job is described by all that it depends on, and no more.

A row's runs are `test`, and `validation-N` for each candidate if it has several.
"""

import json
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cohortreg import layout
from cohortreg.config import NETWORKS, Training
from cohortreg.errors import InputError
from cohortreg.io.sheet import read_sheet
from cohortreg.stages.experiments.config import BrainWeb, Experiments, OwnSheet, Source
from cohortreg.stages.plan import (
    RESULTS,
    REVISIONS,
    Plan,
    device_for,
    fingerprint,
    on_gpu,
    training_job,
)
from cohortreg.stages.resources import Needs, Size, for_subject, for_training

SHEET = "subjects.tsv"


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
        return [self.config.only] if self.config.only else list(self.config.datasets)

    @property
    def downloads(self) -> Path:
        return self.root / "downloads" / "brainweb"

    def downloaded(self, name: str) -> list[str]:
        """The folder that this data set has to fetch, if any."""
        fetched = isinstance(self.config.datasets[name], BrainWeb) and self.config.data is None
        return [str(self.downloads)] * fetched

    def data_job(self, name: str) -> str:
        source = self.config.datasets[name]
        job: dict[str, Any] = {"source": source.model_dump(exclude=set(Source.model_fields))}
        if isinstance(source, BrainWeb):
            data = Path(self.config.data or self.downloads).expanduser()
            if self.config.data and not data.is_dir():
                raise InputError(f"{data}: no such folder; name the one that holds brainweb")
            job["folder"] = str(data / "brainweb" if (data / "brainweb").is_dir() else data)
        if isinstance(source, OwnSheet):
            subjects = read_sheet(Path(source.sheet)).subjects
            job["files"] = fingerprint(subjects)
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
        return everything if run == "test" else [int(run.removeprefix("validation-"))]

    def training_job(self, name: str, row: str, candidate: int) -> str:
        training = self.candidates(name, row)[candidate]
        return training_job(self.method(name, row), training, self.config.device)

    def run_inputs(self, name: str, row: str, run: str) -> list[Path]:
        learned = self.method(name, row) in NETWORKS
        models = [self.model(name, row, n) for n in self._tried(name, row, run) if learned]
        return [*models, *(self.tuning_scores(name, row) if run == "test" else [])]

    def run_job(self, name: str, row: str, run: str) -> str:
        method, candidates = self.method(name, row), self.candidates(name, row)

        def settings(number: int) -> dict[str, Any]:
            shared = {"method": method, "linear": "none", "device": self.device(name, row)}
            if method in NETWORKS:
                return shared | {"model": str(self.model(name, row, number))}
            return shared | ({method: candidates[number]} if candidates[number] else {})

        tested = run == "test"
        job = {
            "split": "test" if tested else "validation",
            "cases": None if tested else self.config.datasets[name].tuning_cases,
            "candidates": [settings(number) for number in self._tried(name, row, run)],
            "scores": self.tuning_scores(name, row) if tested else [],
            "revision": REVISIONS[method],
        }
        return json.dumps(job, default=str)

    def test_scores(self, name: str) -> list[Path]:
        return [
            self.run(name, row, "test") / "scores.json" for row in self.config.datasets[name].rows
        ]

    def _size(self, name: str) -> tuple[Size, list[int]]:
        """Of one case, and the number of cases in each split."""
        source = self.config.datasets[name]
        if isinstance(source, OwnSheet):
            sheet = read_sheet(Path(source.sheet))
            cases = source.copies * len(sheet.subjects)
            return Size.of(sheet.subjects[0], sheet.contrasts), [cases, cases // 2, cases // 2]
        if isinstance(source, BrainWeb):
            return Size.alike((192, 160), 3), source.cases
        return Size.alike(source.shape, 4), source.cases

    def needs(self, name: str, row: str | None = None) -> Needs:
        """To register the cases of a split, or without a row, to go through all cases once."""
        size, cases = self._size(name)
        if row is None:
            return for_subject(size).repeated(sum(cases))
        return for_subject(size, self.method(name, row)).repeated(max(cases[1:]))

    def training_needs(self, name: str, row: str, candidate: int) -> Needs:
        (size, cases), training = (
            self._size(name),
            Training(**self.candidates(name, row)[candidate]),
        )
        gpu = on_gpu(self.config.device)
        return for_training(size, cases[0], self.method(name, row), training, gpu)

    def files(self) -> list[Path]:
        """All that is read from outside the results."""
        files = [Path(self.config.data).expanduser()] if self.config.data else []
        for source in map(self.config.datasets.get, self.wanted):
            if isinstance(source, OwnSheet):
                subjects = read_sheet(Path(source.sheet)).subjects
                files += [Path(source.sheet), *(f for s in subjects for f in s.files.values())]
        return files

    def ceiling(self, name: str) -> Path:
        return self.root / name / "ceiling.json"

    def scores(self, name: str) -> list[Path]:
        return [*self.test_scores(name), self.ceiling(name)]

    def chosen(self, name: str, row: str) -> int:
        """The candidate that the test cases were registered with."""
        return int(json.loads((self.run(name, row, "test") / "run.json").read_bytes())["candidate"])

    def title(self, name: str) -> str:
        return f"{name} ({self.config.datasets[name].nature}; preset {self.config.name})"

    def config_json(self) -> str:
        return self.config.model_dump_json(exclude={"only", "container", "cuda_container"})


def load_plan(config: Mapping[str, Any], source: str = layout.CONFIG) -> Plan | ExperimentPlan:
    """A config describes either a study or experiments."""
    return (ExperimentPlan if "datasets" in config else Plan).load(config, source)
