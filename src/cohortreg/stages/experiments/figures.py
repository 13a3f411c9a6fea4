"""The figures of one data set."""

import numpy as np
import torch

from cohortreg import layout
from cohortreg.config.methods import NETWORKS
from cohortreg.geometry.resample import resample
from cohortreg.io.images import open_image, read_labels
from cohortreg.io.model import read_model
from cohortreg.io.sheet import read_sheet
from cohortreg.methods.network import load_network
from cohortreg.networks.batch import Cutter, warp_moving
from cohortreg.networks.gmm_coregnet import GmmCoRegNet
from cohortreg.networks.tiles import predict
from cohortreg.report.comparison import PAPERS_METHOD, is_ablation
from cohortreg.report.curves import draw_losses
from cohortreg.report.mixture import draw_mixture
from cohortreg.report.overlays import draw_overlays
from cohortreg.stages.examples import Examples
from cohortreg.stages.experiments.plan import ExperimentPlan
from cohortreg.stages.experiments.runs import read_case
from cohortreg.stages.intensity_prior import read_prior
from cohortreg.stages.simulation import read_transform

SHOWN_SUBJECTS, SHOWN_VOXELS = 12, 60
CPU = torch.device("cpu")


def _overlays(plan: ExperimentPlan, name: str) -> None:
    """Of the last test case with the most structures: no method's result enters the choice."""
    sheet, source = read_sheet(plan.sheet(name)), plan.config.datasets[name]
    subject = max(
        (subject for subject in sheet.subjects[::-1] if subject.split == "test"),
        key=lambda s: len(np.unique(read_labels(open_image(s.files["labels"])).values)),
    )
    case, aligned = read_case(sheet, subject)[0], {}
    assert case.labels is not None
    for row in [row for row in source.rows if not is_ablation(row)] or source.rows:
        folder = plan.run(name, row, "test") / subject.id
        aligned[row] = {
            contrast: resample(
                image, image.grid, read_transform(folder / layout.warp_file(contrast))
            )
            for contrast, image in case.moving.items()
        }
    structures = {k: source.structure(k) for k in np.unique(case.labels.values).tolist()}
    title = f"{plan.title(name)}, {subject.id}: the reference's contours over the aligned scans"
    reference, files = (sheet.contrasts[0], case.reference), plan.figure(name, "contours")
    draw_overlays(reference, case.labels, aligned, structures, title, files)


def _mixture(plan: ExperimentPlan, name: str) -> None:
    """The prior before and after training, over voxels of the first training subjects."""
    source, examples = plan.config.datasets[name], Examples.load(plan.root / name / "examples")
    network, cohort = None, examples.cohort
    if PAPERS_METHOD in source.rows:
        network = load_network(
            plan.model(name, PAPERS_METHOD, plan.chosen(name, PAPERS_METHOD)), CPU
        )
        cohort = network.cohort
    priors = {"Unregistered": read_prior(plan.prior(name), cohort.structures)}
    if isinstance(network, GmmCoRegNet):
        priors["After training"] = network.intensity_prior
    rng, found = np.random.default_rng(0), []
    for number in range(min(len(examples.training), SHOWN_SUBJECTS)):
        example = examples.training[number]
        images, membership, _ = Cutter(cohort, example.classes.shape, CPU).patch(
            example, [0] * cohort.dim
        )
        warped = warp_moving(images[None], predict(network, images)[None])[0] if network else images
        values = torch.stack([images, warped]).flatten(2).numpy()
        places = (rng.permutation(np.flatnonzero(own))[:SHOWN_VOXELS] for own in membership)
        found.append([values[..., place] for place in places])
    voxels = [np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True)]
    stages = {k: (prior, [v[n] for v in voxels]) for n, (k, prior) in enumerate(priors.items())}
    structures = {label: source.structure(label) for label in cohort.structures}
    draw_mixture(
        stages, cohort.contrasts, structures, plan.title(name), plan.figure(name, "mixture")
    )


def draw_figures(plan: ExperimentPlan, name: str) -> None:
    _overlays(plan, name)
    _mixture(plan, name)
    learned = [row for row in plan.config.datasets[name].rows if plan.method(name, row) in NETWORKS]
    if models := {
        row: read_model(plan.model(name, row, plan.chosen(name, row))) for row in learned
    }:
        draw_losses(models, plan.figure(name, "losses"))
