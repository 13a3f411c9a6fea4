"""A study reruns a stage only when its number in `REVISIONS` changes, so results must follow it.

The figures are no claim of accuracy: they are what each revision gives.
If a test here fails on purpose, raise the number, and record the new figures under it.
"""

import json

import numpy as np
import pytest
from learners import feed_for
from phantoms import COARSE_FLAT, FLAT, labels, moved_by, rigid, scan, write_cohort

import cohortreg
from cohortreg.config.methods import NETWORKS, PRIORS
from cohortreg.data import carotid, icbm
from cohortreg.data.misalign import misalign_group, random_ffd
from cohortreg.data.simulated import subject_rng
from cohortreg.evaluation.truth import score
from cohortreg.geometry.transforms import Linear
from cohortreg.methods.prior_mean import load_priors
from cohortreg.stages.plan import REVISIONS

RECORDED = {
    ("joint", 3): [-2.216, 2.974, -2.173, -1.103, -1.878, -1.794, 7.341],
    ("joint-labels", 2): [-2.213, 2.967, -2.17, -1.099, -1.886, -1.786, 7.341],
    ("linear", 1): [-1.4, 0.574, -2.4, -0.459, -0.998, -0.908, 6.155],
    ("gmm-coregnet", 1): [
        5.218,
        5.101,
        5.078,
        -0.889,
        0.286,
        -2.028,
        -0.646,
        -0.647,
        -1.076,
        5.876,
    ],
    ("voxelmorph", 1): [
        -11.317,
        -11.519,
        -11.517,
        -1.596,
        0.523,
        -2.564,
        -0.442,
        -1.151,
        -0.885,
        6.249,
    ],
    ("x-coreg", 1): [40.281, 40.076, 39.338, -1.604, 0.69, -2.583, -0.339, -1.206, -0.803, 6.234],
    ("pyramid-net", 2): [
        97.652,
        25.434,
        18.31,
        -2.158,
        0.646,
        -2.791,
        -0.618,
        -1.663,
        -0.565,
        6.069,
    ],
    ("mrf", 1): [-2.187, 2.95, -2.453, -0.68, -1.922, -1.696, 7.285],
    ("mrf-prior", 1): [-2.11, 2.218, -2.572, -0.123, -2.065, -1.263, 7.056],
    ("joint-prior", 1): [-2.196, 2.958, -2.198, -1.04, -1.87, -1.764, 7.325],
    ("prior-mean", 1): [-1.757, -0.169, -2.782, -1.183, -1.368, -1.664, 6.042],
    ("deformation-prior", 1): [4.0, 7.0, -0.604, 37.13, 0.171],
    ("transbts", 1): [8.437],
    ("ape", 1): [-2.089, 2.903, -2.398, -0.723, -1.76, -1.797, 7.284],
    ("syn", 2): [-2.207, 2.936, -2.478, -0.792, -2.051, -1.71, 7.079],
    ("identity", 1): [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 4.47],
    ("examples", 1): [20.178, 18.282, 3.329, 3.833, 3.203, 3.142],
    ("simulators", 1): [10.32, 10.809, 32.493],
    ("scores", 1): [0.782, 0.0, 74.587, 0.388],
}
PLACES = [[-20, 5], [12, -25], [25, 18]]


def registered(method, **options):
    moving = scan("T2", FLAT, moved_by(rigid((0, 0, 4), (2, -1, 0)), bend_mm=1.5, flat=True))
    result = cohortreg.register(
        scan("T1", FLAT), {"T2": moving}, labels=labels(FLAT), method=method, threads=1, **options
    )
    shifts = result.apply_points(PLACES, inverse=True) - PLACES
    return [*shifts.ravel(), 10 * result.diagnostics()["match"]]


def fitted(method, folder, linear="none"):
    sheet = write_cohort(folder, 4, COARSE_FLAT)
    return cohortreg.fit(
        sheet, folder / "model.npz", method=method, linear=linear, epochs=1, batch=8, threads=1
    )


def figures(stage, folder):
    if stage in NETWORKS:
        losses = [10 * check["validation"] for check in fitted(stage, folder).history]
        return [*losses, *registered(stage, model=folder / "model.npz")]
    if stage in (*PRIORS, "deformation-prior"):
        file, sheet = folder / "prior.npz", write_cohort(folder, 4, FLAT)
        cohortreg.fit(sheet, file, method="prior-mean", linear="none", threads=1)
        if stage in PRIORS:
            return registered(stage, model=file)
        described, (prior,), _ = load_priors(file)
        return [
            *described.clusters[0][:2],
            prior.mean.mean(),
            prior.components.norm(),
            prior.remainder,
        ]
    if stage == "transbts":
        feed = feed_for(stage, 2, 2)
        return [10 * feed.network.eval().losses(feed.for_step(0))["dice"].detach()]
    if stage == "examples":
        cohort = fitted("voxelmorph", folder, "rigid").cohort
        return [10 * x for x in (*cohort.ceilings, *cohort.means, *cohort.deviations)]
    if stage not in ("simulators", "scores"):
        return registered(stage)
    rng = subject_rng(0, "a")
    neck = carotid.simulate_subject((32, 32, 16), rng)
    if stage == "scores":
        still = dict.fromkeys(neck.truth.misalignments, Linear(np.eye(4)))
        return [value for part, _, value in score(still, neck.truth, True) if part == "all"]
    grid = neck.truth.labels.grid
    moved = misalign_group(
        neck.scans, neck.truth.labels, grid, [random_ffd(grid, 16, 3, rng) for _ in neck.scans]
    )
    scans = [subject.scans["T2"].values for subject in (neck, moved, icbm.simulate_subject(6, rng))]
    return [10 * values[8:24, 8:16, 4:12].mean() / values.mean() for values in scans]


@pytest.mark.parametrize("stage", REVISIONS)
def test_results_change_only_with_their_revision(stage, tmp_path):
    found = [round(float(figure), 3) for figure in figures(stage, tmp_path)]
    recorded = RECORDED.get((stage, REVISIONS[stage]))
    # Another CPU rounds otherwise, which can tip a discrete choice or the path of a fast learner.
    slack = (
        {"abs": 0.3, "rel": 0.1} if stage in ("mrf", "mrf-prior", "pyramid-net") else {"abs": 0.01}
    )
    assert found == pytest.approx(recorded or [], **slack), f"now {stage} {json.dumps(found)}"
