"""Time `mrf`, its solvers and the learning of priors, on simulated data. Times are warm."""

import resource
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from cohortreg.case import Case
from cohortreg.config.methods import Mrf
from cohortreg.config.runs import Settings
from cohortreg.data import bone, icbm
from cohortreg.data.misalign import random_ffd, random_misalignment
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.resample import resample
from cohortreg.methods import get_method
from cohortreg.mrf.graph_prior import GraphPrior
from cohortreg.mrf.problem import Problem
from cohortreg.progress import silent
from cohortreg.solvers.discrete import unit_moves
from cohortreg.solvers.group import Group

RNG = np.random.default_rng(0)


def timed(work: Callable[[], object]) -> tuple[float, object]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def beside_syn(title: str, pairs: list[tuple[Case, torch.Tensor]], mrf: Mrf) -> None:
    """Each pair comes with its true displacements; errors are over the reference's anatomy."""
    for name in ("mrf", "syn"):
        settings = Settings(method=name, linear="none", mrf=mrf)
        times, errors = [], []
        for case, truth in [pairs[0], *pairs]:
            group = Group(case, torch.device("cpu"))
            took, (found,) = timed(partial(get_method(name), group, settings, silent))
            anatomy = torch.from_numpy(case.reference.values > 0.4 * case.reference.values.max())
            errors.append(
                float((found.displacement(case.reference.grid) - truth).norm(dim=0)[anatomy].mean())
            )
            times.append(took)
        print(f"{title}, {name}: {np.mean(times[1:]):.3f} s, error {np.mean(errors[1:]):.2f} mm")


def bone_pair() -> tuple[Case, torch.Tensor]:
    moved = bone.random_deformation(RNG)
    return Case(bone.target(moved, 0.1, False, RNG), {"source": bone.source()}), moved.displacement(
        bone.GRID
    )


def slab_pair() -> tuple[Case, torch.Tensor]:
    head = icbm.template(2)[0]["T1"]
    grid = head.grid.centred([0.9, 0.9, 5], [256, 256, 20])
    moved = random_misalignment(grid, 3, 0, RNG)
    reference, moving = (icbm.acquire(resample(head, grid, x), RNG) for x in (moved, None))
    return Case(reference, {"moving": moving}), moved.vectors


def solvers(title: str, prior: GraphPrior, present: np.ndarray, reach: float) -> None:
    moves = unit_moves(present.shape[1]) * reach
    _, edges, tables = prior.costs(present, moves, as_vectors=False)
    wanted = RNG.normal(0, reach / 2, present.shape)
    unary = np.square(wanted[:, None] - moves).sum(2) / reach**2
    problem = Problem(unary, edges, 0.03 * tables, np.arange(len(edges)))
    problem.solve()
    for eliminate in (False, True):
        took, labels = timed(partial(problem.solve, eliminate))
        print(f"{title}, eliminate {eliminate}: {took:.4f} s, energy {problem.energy(labels):g}")


def learned(title: str, fields: torch.Tensor, spacing: float) -> None:
    took, prior = timed(partial(GraphPrior.learn, fields, spacing, 1.0))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{title}: {took:.1f} s, {len(set(prior.centre_of))} clusters, {peak:.1f} GB")
    solvers(title, prior, fields.mean(1).double().numpy(), 0.2 * spacing)


@torch.no_grad()
def main() -> None:
    bones = torch.stack([bone.random_deformation(RNG).coefficients for _ in range(400)])
    learned("221 points, 400 fields", bones.flatten(2).permute(2, 0, 1), bone.SPACING)
    lattice = Grid((25, 20, 10), np.diag([8.0, 8, 8, 1]))
    # Two kinds of subject, so that the densities are mixtures and their divergences are sampled.
    kinds = [random_ffd(lattice, 40, 12, RNG).displacement(lattice) for _ in range(2)]
    fields = [
        kinds[n % 2] + random_ffd(lattice, 40, 4, RNG).displacement(lattice) for n in range(100)
    ]
    learned("5,000 points, 100 fields", torch.stack(fields).flatten(2).permute(2, 0, 1), 8)
    beside_syn("128×96", [bone_pair() for _ in range(10)], Mrf(cost="ssd", spacing_mm=8, levels=1))
    beside_syn("256×256×20", [slab_pair() for _ in range(2)], Mrf(cost="ncc"))


if __name__ == "__main__":
    main()
