"""Tune and test one method on pairs of scans, as in the experiments of Glocker et al. 2009."""

import importlib
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from cohortreg.config.methods import PRIORS
from cohortreg.config.runs import Settings
from cohortreg.geometry.transforms import Transform
from cohortreg.io.atomic import write_json
from cohortreg.io.nifti import warp_grid
from cohortreg.io.sheet import Sheet, Subject, read_sheet
from cohortreg.methods import get_method
from cohortreg.progress import silent
from cohortreg.solvers.group import Group
from cohortreg.stages.align import choose_device
from cohortreg.stages.experiments.plan import TRAINING, TUNING
from cohortreg.stages.experiments.runs import read_case
from cohortreg.stages.simulation import TRUTH, write_transform

WARP = "warp.nii.gz"


@dataclass(frozen=True)
class Trial:
    """A pair, and the prior that it is to be registered with."""

    subject: Subject
    prior: Path


@dataclass(frozen=True)
class Fold:
    """Test pairs, and the pairs that choose their settings, which know nothing of them."""

    tuning: list[Trial]
    test: list[Trial]


def truth_file(sheet: Path, case: str) -> Path:
    return sheet.parent / case / TRUTH / WARP


def experiment(job: dict[str, Any]) -> ModuleType:
    """The module with this kind's `write_cases`, `learn_priors`, `folds` and `score`."""
    return importlib.import_module(f"{__package__}.{job['kind']}")


def _register(sheet: Sheet, trial: Trial, values: dict[str, Any]) -> tuple[Transform, float]:
    model: dict[str, Any] = {"model": str(trial.prior)} if values["method"] in PRIORS else {}
    settings, case = Settings(**values, **model), read_case(sheet, trial.subject)[0]
    method, start = get_method(settings.method), time.perf_counter()
    (transform,) = method(Group(case, choose_device(settings.device)), settings, silent)
    return transform, time.perf_counter() - start


@torch.no_grad()
def register_pairs(job: dict[str, Any], sheet_file: Path, prior: Path, output: Path) -> None:
    """Write rows of case, structure, metric and value. Times are warm, and leave out files."""
    kind, sheet, candidates = experiment(job), read_sheet(sheet_file), job["candidates"]
    rows: list[tuple[Any, ...]] = []
    tuned = []

    def first_score(trial: Trial, values: dict[str, Any]) -> float:
        scores = kind.score(sheet_file, trial.subject, _register(sheet, trial, values)[0])
        return float(next(iter(scores.values())))

    for fold in kind.folds(sheet, prior, job["cases"]):
        means = [
            statistics.fmean(first_score(trial, values) for trial in fold.tuning)
            for values in candidates * (len(candidates) > 1)
        ]
        chosen = means.index(min(means)) if means else 0
        tuned.append({"means": means, "chosen": chosen})
        if not means and not rows:
            _register(sheet, fold.test[0], candidates[0])
        for trial in fold.test:
            transform, seconds = _register(sheet, trial, candidates[chosen])
            scores = kind.score(sheet_file, trial.subject, transform) | {"seconds": seconds}
            rows += [(trial.subject.id, "all", *score) for score in scores.items()]
            grid = warp_grid(truth_file(sheet_file, trial.subject.id))
            write_transform(transform, grid, output.parent / trial.subject.id / WARP)
    if candidates[0]["method"] == "mrf-prior":
        rows += [(TRAINING, "all", *figure) for figure in kind.prior_figures(prior)]
    write_json(output.with_name(TUNING), tuned)
    write_json(output, rows)
