"""Register the cases of one split with one method, and in a job apart, score the warps."""

import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from cohortreg import layout
from cohortreg.case import Case
from cohortreg.config.runs import Settings
from cohortreg.evaluation.truth import score
from cohortreg.geometry.inverse import invert
from cohortreg.io.atomic import write_json
from cohortreg.io.record import Record
from cohortreg.io.sheet import Sheet, Subject, read_sheet
from cohortreg.methods import get_method
from cohortreg.progress import silent
from cohortreg.solvers.group import Group
from cohortreg.stages.align import choose_device
from cohortreg.stages.experiments.plan import mean_dice
from cohortreg.stages.inputs import open_inputs, read_inputs
from cohortreg.stages.register import versions
from cohortreg.stages.simulation import TRUTH, read_truth, score_warps, write_transform


def read_case(sheet: Sheet, subject: Subject) -> tuple[Case, Record]:
    return read_inputs(open_inputs(**subject.sources(sheet.contrasts)), threads=1)


@torch.no_grad()
def register_split(job: dict[str, Any], sheet_file: Path, output: Path) -> None:
    """With the candidate that did best on validation. Times are warm, and leave out files."""
    dice = [mean_dice(Path(file)) for file in job["scores"]] or [0]
    chosen = dice.index(max(dice))
    settings, sheet = Settings(**job["candidates"][chosen]), read_sheet(sheet_file)
    method, device = get_method(settings.method), choose_device(settings.device)
    seconds: dict[str, float] = {}
    records, splits = {}, ["train", "validation"] if job["split"] == "rest" else [job["split"]]
    subjects = [s for s in sheet.subjects if s.split in splits][: job["cases"]]
    for subject in subjects:
        case, records[subject.id] = read_case(sheet, subject)
        if settings.method != "joint-labels":
            case = replace(case, labels=None)
        if job["split"] == "test" and not seconds:
            method(Group(case, device), settings, silent)
        start = time.perf_counter()
        transforms = method(Group(case, device), settings, silent)
        seconds[subject.id] = time.perf_counter() - start
        for name, transform in zip(case.moving, transforms, strict=True):
            path = output.parent / subject.id / layout.warp_file(name)
            write_transform(transform, case.reference.grid, path)
    provenance = {"settings": settings.in_effect(), "versions": versions(settings.method)}
    write_json(output, {"candidate": chosen, **provenance, "seconds": seconds, "inputs": records})


def score_split(run: Path, sheet_file: Path, output: Path) -> None:
    """Rows of case, structure, metric and value."""
    rows = []
    for case, seconds in json.loads(run.read_bytes())["seconds"].items():
        known = (sheet_file.parent / case / TRUTH).is_dir()
        scores = score_warps(run.parent / case, sheet_file.parent / case, True) if known else []
        rows += [(case, *row) for row in [*scores, ("all", "seconds", seconds)]]
    write_json(output, rows)


def score_truth(sheet_file: Path, output: Path) -> None:
    """The Dice of the true transforms. It is short of 100, since labels move by whole voxels."""
    rows = []
    for case in (s.id for s in read_sheet(sheet_file).subjects if s.split == "test"):
        if not (sheet_file.parent / case / TRUTH).is_dir():
            continue
        truth = read_truth(sheet_file.parent / case)
        right = {name: invert(m, truth.labels.grid) for name, m in truth.misalignments.items()}
        rows += [(case, s, "dice_ceiling", v) for s, m, v in score(right, truth) if m == "dice"]
    write_json(output, rows)
