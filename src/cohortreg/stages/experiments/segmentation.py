"""Judge a method by how well TransBTS segments the scans that it aligned (Li et al. 2024, 3.2)."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cohortreg import layout
from cohortreg.config.learning import Segmentation
from cohortreg.evaluation.truth import mean_dice
from cohortreg.geometry.image import LabelMap
from cohortreg.geometry.resample import resample
from cohortreg.io.atomic import write_json
from cohortreg.io.nifti import image_to_nifti, write_nifti
from cohortreg.io.sheet import Sheet, Subject, read_sheet
from cohortreg.networks.batch import unit_range
from cohortreg.networks.catalogue import seeded
from cohortreg.networks.tiles import blend
from cohortreg.networks.training import undertrained
from cohortreg.networks.transbts import TransBts
from cohortreg.progress import logged
from cohortreg.solvers.stack import stack_case
from cohortreg.stages.align import choose_device
from cohortreg.stages.examples import Examples
from cohortreg.stages.experiments.plan import TRAINING
from cohortreg.stages.experiments.runs import read_case
from cohortreg.stages.plan import digest
from cohortreg.stages.prepare import prepare_aligned
from cohortreg.stages.simulation import LABELS, read_transform
from cohortreg.stages.train import make_feed, run_training


def _aligned(sheet: Sheet, subject: Subject, run: Path, folder: Path) -> Subject:
    """Scans continue past their edge, or moving one would cost the voxels at the rim."""
    files = dict(subject.files)
    for name, image in read_case(sheet, subject)[0].moving.items():
        transform = read_transform(run.parent / subject.id / layout.warp_file(name))
        files[name] = folder / subject.id / layout.aligned_file(name)
        write_nifti(image_to_nifti(resample(image, transform.grid, transform, None)), files[name])
    return replace(subject, files=files)


def _scores(network: TransBts, sheet: Sheet, subject: Subject, folder: Path) -> Iterator[Any]:
    case, cohort = read_case(sheet, subject)[0], network.cohort
    assert case.labels is not None
    stack = stack_case(case, [np.eye(cohort.dim + 1)] * len(case.moving), cohort.spacing_mm)
    chances = blend(network, [unit_range(stack.images, cohort.ceilings)], [len(cohort.structures)])
    found = np.take(cohort.structures, chances.argmax(0).numpy()).astype(case.labels.values.dtype)
    labels = resample(LabelMap(found, stack.grid), case.labels.grid)
    write_nifti(image_to_nifti(labels), folder / f"{subject.id}.{LABELS}")
    dice = {
        str(label): mean_dice([x.values == label for x in (case.labels, labels)], labels.grid)
        for label in np.unique(case.labels.values[case.labels.values != 0])
    }
    if dice:
        dice["all"] = float(np.mean([*dice.values()]))
    return ((subject.id, label, "segmentation_dice", value) for label, value in dice.items())


def segment(job: dict[str, Any], sheet_file: Path, rest: Path, test: Path, output: Path) -> None:
    """Train on the training cases, choose weights on the validation cases, score the test cases."""
    settings, sheet, folder = Segmentation(**job["settings"]), read_sheet(sheet_file), output.parent
    device, work = choose_device(job["device"]), folder / "partial"
    subjects = [
        _aligned(sheet, s, test if s.split == "test" else rest, work) for s in sheet.subjects
    ]
    prepare_aligned(work, Sheet(sheet.contrasts, subjects))
    examples = Examples.load(work)
    with seeded(settings.seed):
        network = TransBts(examples.cohort, settings)
    key = digest([job, examples.sha256])
    trainer = run_training(
        make_feed(network, examples, device), key, work / "checkpoint.pt", logged
    )
    network.load_state_dict(trainer.best)
    with torch.no_grad():
        tested = (s for s in subjects if s.split == "test")
        rows = [
            row for subject in tested for row in _scores(network.eval(), sheet, subject, folder)
        ]
    figures = {"steps": trainer.step, "undertrained": int(undertrained(trainer.history))}
    rows += [(TRAINING, "all", f"segmentation_{name}", value) for name, value in figures.items()]
    write_json(output, rows)
    shutil.rmtree(work)
