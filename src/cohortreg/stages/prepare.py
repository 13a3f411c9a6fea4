"""Preprocess a training set into a folder of examples."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cohortreg import layout
from cohortreg.case import Case
from cohortreg.cohort import Cohort
from cohortreg.config.runs import Settings
from cohortreg.errors import InputError
from cohortreg.geometry.image import MOST_STRUCTURES, LabelMap
from cohortreg.geometry.resample import resample
from cohortreg.io.atomic import atomic_file, write_json
from cohortreg.io.record import Record
from cohortreg.io.sheet import ANNOTATIONS, Sheet, Subject
from cohortreg.methods.linear import linear_stage
from cohortreg.networks.batch import UNCOUNTED
from cohortreg.progress import Progress, silent
from cohortreg.solvers.group import Group
from cohortreg.solvers.stack import Stack, stack_case
from cohortreg.stages.align import choose_device, flatten_case
from cohortreg.stages.inputs import Inputs, read_inputs
from cohortreg.stages.plan import REVISIONS, digest, fingerprint
from cohortreg.stages.training_inputs import open_training_set
from cohortreg.stages.training_set import TrainingSet, training_set

CENTRES = 256
# As a share of the typical intensity.
ANATOMY = 0.3


def stack_subject(
    case: Case, spacing: Sequence[float], settings: Settings
) -> tuple[Stack, LabelMap]:
    """A subject after the linear stage, on voxels of `spacing`. Without labels, all are zero."""
    if 1 in case.reference.grid.shape:
        case = flatten_case(case)[0]
    linears = linear_stage(Group(case, choose_device(settings.device)), settings, silent)
    stack = stack_case(case, linears, spacing)
    if not stack.counted.any():
        raise InputError(f"{case.reference.source}: its scans have no part in common; check them")
    if case.labels is None:
        return stack, LabelMap(np.zeros(stack.grid.shape, np.uint8), stack.grid)
    return stack, resample(case.labels, stack.grid)


def _write_example(stem: Path, stack: Stack, labels: LabelMap) -> dict[str, Any]:
    counted = stack.counted.numpy()
    structures = labels.structures()
    classes = np.where(counted, structures.searchsorted(labels.values), UNCOUNTED)
    counts = np.bincount(classes[counted], minlength=len(structures))
    # Half precision keeps three digits, which is finer than any scan's noise.
    images = stack.images.clamp(-1e4, 1e4).half().numpy()
    for kind, array in (("images", images), ("classes", classes.astype(np.int16, order="C"))):
        with atomic_file(Path(f"{stem}.{kind}.npy")) as partial:
            np.save(partial, array)
    # Half of the patches go to the labelled structures, however small, and half anywhere.
    places = [np.flatnonzero(counted & x) for x in (labels.values != 0, images[0] > ANATOMY)]
    places = [place for place in places if len(place)] or [np.flatnonzero(counted)]
    chosen = np.concatenate([np.random.default_rng(0).choice(p, CENTRES // 2) for p in places])
    shown = stack.images[:, stack.counted].clamp(min=0).minimum(torch.tensor(stack.peaks)[:, None])
    return {
        "shape": stack.grid.shape,
        "peaks": stack.peaks,
        "means": shown.mean(1).tolist(),
        "deviations": shown.std(1).tolist(),
        "structures": structures.tolist(),
        "counts": counts.tolist(),
        "centres": chosen.tolist(),
    }


def _checksums(record: Record) -> list[str]:
    entries = record["reference"], *record["moving"].values(), *map(record.get, ANNOTATIONS)
    return [entry["sha256"] for entry in entries if entry]


def prepare(
    folder: Path,
    chosen: TrainingSet,
    inputs: dict[str, Inputs],
    spacing: list[float],
    settings: Settings,
    progress: Progress = silent,
) -> None:
    """Subjects that the folder already holds, from the same files and settings, are kept."""

    revision = REVISIONS["examples"]

    def summary(subject: Subject) -> dict[str, Any]:
        path = folder / f"{subject.folder}.summary.json"
        key = digest([fingerprint([subject]), chosen.contrasts, spacing, settings.linear, revision])
        if not path.exists() or json.loads(path.read_bytes())["key"] != key:
            path.unlink(missing_ok=True)
            case, record = read_inputs(inputs[subject.id], settings.threads or 1)
            measured = _write_example(
                folder / subject.folder, *stack_subject(case, spacing, settings)
            )
            write_json(path, {"key": key, "sha256": _checksums(record), **measured})
        found: dict[str, Any] = json.loads(path.read_bytes())
        return found | {"centres": None}

    summaries: list[dict[str, Any]] = []
    for subject in chosen.subjects:
        progress("Preparing", len(summaries), len(chosen.subjects))
        summaries.append(summary(subject))
    progress("Preparing", len(summaries), len(summaries))
    learned = summaries[: len(chosen.training)]
    structures = sorted({label for found in learned for label in found["structures"]})
    if len(structures) > MOST_STRUCTURES:
        raise InputError(
            f"the subjects have {len(structures)} labels, past the limit of {MOST_STRUCTURES}; "
            "give each structure the same id in all"
        )
    ceilings = np.percentile([found["peaks"] for found in learned], 90, axis=0)
    means, deviations = (
        (np.mean([found[key] for found in learned], axis=0) / ceilings).clip(0.01).tolist()
        for key in ("means", "deviations")
    )
    shape = np.max([found["shape"] for found in learned], axis=0).tolist()
    cohort = Cohort(
        chosen.contrasts, spacing, shape, ceilings.tolist(), means, deviations, structures
    )
    manifest = {
        "cohort": asdict(cohort),
        "training": [subject.folder for subject in chosen.training],
        "validation": [subject.folder for subject in chosen.validation],
        "key": digest([found["key"] for found in summaries]),
        "sha256": sorted(checksum for found in summaries for checksum in found["sha256"]),
    }
    write_json(folder / layout.EXAMPLES, manifest)


def prepare_aligned(folder: Path, sheet: Sheet) -> None:
    """A data set of the experiments, which has its own splits and needs no linear stage."""
    chosen = training_set(sheet.subjects, sheet.contrasts, [], seed=0)
    prepare(folder, chosen, *open_training_set(chosen, None), Settings(linear="none", device="cpu"))
