"""The figures of one data set of Glocker et al. 2009. All show its first test pairs."""

from pathlib import Path

import numpy as np

from cohortreg.data import bone
from cohortreg.geometry.resample import resample
from cohortreg.geometry.sampling import grid_points
from cohortreg.geometry.transforms import Dense
from cohortreg.io.sheet import Sheet, Subject, read_sheet
from cohortreg.methods.prior_mean import load_priors
from cohortreg.report.clusters import PARTS, draw_clusters, draw_graph
from cohortreg.report.fields import arrows, field_colours, outline, show
from cohortreg.report.figure import panels
from cohortreg.report.pair_tables import FIXED
from cohortreg.stages.experiments.between import good_pair
from cohortreg.stages.experiments.config import Bone
from cohortreg.stages.experiments.pairs import WARP, truth_file
from cohortreg.stages.experiments.plan import ExperimentPlan
from cohortreg.stages.experiments.runs import read_case
from cohortreg.stages.simulation import read_transform

LONGEST_PIXELS = 7


def _answers(plan: ExperimentPlan, name: str, case: str) -> dict[str, Dense]:
    files: dict[str, Path] = dict(
        zip(plan.config.datasets[name].rows, plan.test_scores(name), strict=True)
    )
    return {row: read_transform(file.parent / case / WARP) for row, file in files.items()}


def _shape(transform: Dense) -> np.ndarray:
    return bone.outline((grid_points(bone.GRID) + transform.vectors).numpy())


def _bone_clusters(plan: ExperimentPlan, name: str, sheet: Sheet) -> None:
    """Fig. 1."""
    described, (prior,), _ = load_priors(plan.deformation_prior(name))
    with panels(plan.figure(name, "clusters"), 2, 4, 2.8, 2.2) as (figure, axes):
        for axis, subject in zip(axes[0], sheet.subjects, strict=False):
            truth = read_transform(truth_file(plan.sheet(name), subject.id))
            show(axis, resample(bone.source(), bone.GRID, truth).values, subject.id, vmin=-1)
            arrows(axis, truth.vectors.numpy())
        show(axes[1, 0], bone.source().values, "The source, and the lattice", vmin=-1)
        axes[1, 0].scatter(*grid_points(bone.LATTICE).numpy(), s=4, color="C3")
        for axis, part in zip(axes[1, 1:], PARTS, strict=True):
            draw_graph(axis, prior, described.frame.lattices(bone.GRID)[-1], part)
        count = described.clusters[0][-1]
        figure.suptitle(f"{plan.title(name)}: training fields, and the {count} clusters found")


def _bone_results(plan: ExperimentPlan, name: str, sheet: Sheet, subject: Subject) -> None:
    """One column of Fig. 3, as a row; its `identity` is the picture of Fig. 2."""
    truth, target = (
        read_transform(truth_file(plan.sheet(name), subject.id)),
        read_case(sheet, subject)[0].reference,
    )
    answers = {r: x for r, x in _answers(plan, name, subject.id).items() if not r.endswith(FIXED)}
    with panels(plan.figure(name, "results"), 2, 1 + len(answers), 1.9, 1.5) as (figure, axes):
        show(axes[0, 0], target.values, "The target")
        show(axes[1, 0], field_colours(truth.vectors.numpy(), LONGEST_PIXELS), "Its true field")
        for (above, below), (row, answer) in zip(axes.T[1:], answers.items(), strict=True):
            show(above, np.ones(bone.GRID.shape), row, vmin=0)
            outline(above, _shape(truth), "C0")
            outline(above, _shape(answer), "C2")
            show(below, field_colours(answer.vectors.numpy(), LONGEST_PIXELS))
        figure.suptitle(
            f"{plan.title(name)}, {subject.id}: the target's boundary in blue and the warped "
            f"source's in green. Hue is direction; full colour is {LONGEST_PIXELS} pixels."
        )


def _between_results(plan: ExperimentPlan, name: str, sheet: Sheet, subject: Subject) -> None:
    """Fig. 4, on the middle axial plane."""
    case, answers = read_case(sheet, subject)[0], _answers(plan, name, subject.id)
    answers["from the good scans"] = read_transform(truth_file(plan.sheet(name), subject.id))
    (poor,), grid = case.moving.values(), case.reference.grid

    def plane(values: np.ndarray, shown: np.ndarray) -> np.ndarray:
        values = np.nan_to_num(values / np.nanmedian(values[shown]))
        return values[..., grid.shape[2] // 2] if grid.dim == 3 else values

    with panels(plan.figure(name, "results"), 3, 1 + len(answers), 1.55, 1.8) as (figure, axes):
        for column, (row, answer) in zip(axes.T[1:], answers.items(), strict=True):
            own, warped, shown = good_pair(plan.sheet(name), subject.id, answer)
            good, other = plane(own.values, shown), plane(warped.values, shown)
            show(column[0], plane(resample(poor, grid, answer).values, shown), row, vmin=0, vmax=2)
            show(column[1], other, vmin=0, vmax=2)
            show(column[2], good - other, vmin=-1, vmax=1)
        show(axes[0, 0], plane(case.reference.values, shown), subject.id, vmin=0, vmax=2)
        show(axes[1, 0], good, vmin=0, vmax=2)
        axes[2, 0].set_axis_off()
        for axis, label in zip(
            (*axes[:2, 0], axes[2, 1]), ("Poor", "Good", "Difference"), strict=True
        ):
            axis.set_ylabel(label)
        figure.suptitle(f"{plan.title(name)}: the template's scans, through each method's field")


def draw_figures(plan: ExperimentPlan, name: str) -> None:
    sheet = read_sheet(plan.sheet(name))
    subject = next(subject for subject in sheet.subjects if subject.split != "train")
    if isinstance(plan.config.datasets[name], Bone):
        _bone_clusters(plan, name, sheet)
        _bone_results(plan, name, sheet, subject)
    else:
        draw_clusters(plan.deformation_prior(name), plan.figure(name, "clusters"))
        _between_results(plan, name, sheet, subject)
