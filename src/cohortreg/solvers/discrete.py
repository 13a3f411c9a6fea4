"""Registration as discrete labelling of B-spline control points (Glocker et al. 2009, Eq. 7–14)."""

import itertools
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from cohortreg.config.methods import Discrete, MrfPrior
from cohortreg.geometry.bspline import basis_matrices, evaluate_on_grid, fitting_coefficients
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.sampling import grid_points, interpolate_batches, to_world, transform_points
from cohortreg.geometry.separable import along_axes, as_tensor
from cohortreg.geometry.transforms import Spline
from cohortreg.mrf.graph_prior import GraphPrior
from cohortreg.mrf.problem import Problem
from cohortreg.similarity.label_costs import MEASURES, Pool
from cohortreg.solvers.folds import unfold
from cohortreg.solvers.patches import Probe, common_variance
from cohortreg.solvers.scan import Scan

# Labels reach this share of the control spacing, in so many steps, and less after each stall.
REACH, STEPS, SHRINK = 0.4, 3, 0.66
# Of the energy's fall at a level so far: a round that adds less has stalled.
STALL = 0.2
SAMPLES_PER_CONTROL = {2: 8, 3: 4}
CHUNK = 2**20


@cache
def unit_moves(dim: int) -> np.ndarray:
    """No move, then steps along the axes and the diagonals: 25 labels in 2D, and 43 in 3D."""
    diagonals = np.array([*itertools.product((-1, 1), repeat=dim)]) / dim**0.5
    directions = np.concatenate([np.eye(dim), -np.eye(dim), diagonals])
    return np.concatenate(
        [np.zeros((1, dim)), *(directions * (n + 1) / STEPS for n in range(STEPS))]
    )


def grid_edges(shape: Sequence[int]) -> np.ndarray:
    nodes = np.arange(np.prod(shape)).reshape(shape)
    ends = [(np.delete(nodes, -1, axis), np.delete(nodes, 0, axis)) for axis in range(len(shape))]
    return np.concatenate([np.stack(pair, -1).reshape(-1, 2) for pair in ends])


def smoothness(lattice: Grid, present: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, ...]:
    """Eq. 11, in control spacings: unary costs, the edges, and one table for them all.

    Of |p − q + a − b|², for present displacements p and q, only |a − b|² needs both labels.
    """
    edges, unit = grid_edges(lattice.shape), lattice.spacing.min()
    apart = (present[edges[:, 0]] - present[edges[:, 1]]) / unit
    pulls, moves = np.zeros_like(present), moves / unit
    np.add.at(pulls, edges[:, 0], apart)
    np.add.at(pulls, edges[:, 1], -apart)
    unary = 2 * pulls @ moves.T + np.square(apart).sum() / len(present)
    return unary, edges, np.square(moves[:, None] - moves).sum(2)[None]


class LevelEnergy:
    """The energy of one lattice. Displacements are (points, d), in mm along its axes."""

    def __init__(
        self,
        scans: tuple[Scan, Scan],
        linear: np.ndarray,
        lattice: Grid,
        start: np.ndarray,
        settings: Discrete,
        prior: GraphPrior | None,
    ) -> None:
        self._lattice, self._settings, self._prior = lattice, settings, prior
        view, self._device = scans[0].grid, scans[0].device
        spacing = lattice.spacing.min() / SAMPLES_PER_CONTROL[view.dim]
        counts = np.ceil(view.extent / view.spacing.clip(spacing) - 1e-3)
        self._grid = grid = lattice.centred(view.extent / counts, counts)
        variances = common_variance([view, scans[1].grid.moved(np.linalg.inv(linear))])
        blur = 0.12 * max(spacing**2 - view.spacing.min() ** 2, 0)
        fixed, moving = (
            scan.blurred(variance + blur, spacing / 2)
            for scan, variance in zip(scans, variances, strict=True)
        )
        self._volume, to_index = moving.values[None], moving.grid.world_to_index @ linear
        self._to_index = to_index[:-1, :-1] @ lattice.direction
        points = grid_points(grid, self._device)
        self._indices = transform_points(to_index, points)
        self._basis = [as_tensor(b, self._device) for b in basis_matrices(lattice, grid)]

        values, weights = Probe(fixed, slopes=False).sample(points.flatten(2), np.eye(grid.dim + 1))
        shifts = along_axes(self._coefficients(start, lattice.direction), self._basis)
        # Held for the level, or pushing a poor match out of view would count as a gain.
        weights = (
            weights * Probe(moving, slopes=False).sample((points + shifts).flatten(2), linear)[1]
        )
        self._reference = values.view(grid.shape)
        windows = [
            b.T * float(r) for b, r in zip(self._basis, grid.spacing / lattice.spacing, strict=True)
        ]
        self._pool = Pool(weights.view(grid.shape), windows)

    def _coefficients(self, present: np.ndarray, matrix: np.ndarray) -> Tensor:
        return as_tensor((present @ matrix.T).T, self._device).view(-1, *self._lattice.shape)

    def _data_costs(self, present: np.ndarray, moves: np.ndarray) -> np.ndarray:
        shape = self._grid.shape
        indices = (
            along_axes(self._coefficients(present, self._to_index), self._basis) + self._indices
        )
        offsets = as_tensor(self._to_index @ moves.T, self._device)
        costs: list[Tensor] = []
        for piece in offsets.split(max(CHUNK // self._grid.size, 1), dim=1):
            places = indices.flatten(1)[:, None] + piece[:, :, None]
            shifted = interpolate_batches(self._volume, places).view(-1, *shape)
            if not costs:
                measure = MEASURES[self._settings.cost](self._reference, shifted[0], self._pool)
            costs.append(measure(shifted))
        return torch.cat(costs).flatten(1).T.cpu().numpy()

    def problem(self, present: np.ndarray, moves: np.ndarray) -> Problem:
        """Eq. 9, or with a prior Eq. 14, for (labels, d) moves of which the first is none."""
        if self._prior is None:
            unary, edges, tables = smoothness(self._lattice, present, moves)
        else:
            assert isinstance(self._settings, MrfPrior)
            unary, edges, tables = self._prior.costs(
                present, moves, self._settings.form == "vector"
            )
        weight, table_of = (
            self._settings.pairwise_weight,
            np.arange(len(edges)) % max(len(tables), 1),
        )
        unary = self._data_costs(present, moves) + weight * unary
        return Problem(unary, edges, weight * tables, table_of)

    def __call__(self, present: np.ndarray) -> float:
        return self.problem(present, 0 * present[:1]).energy(np.zeros(len(present), int))

    def lowered(self, present: np.ndarray) -> np.ndarray:
        """Each point's cost assumes that its neighbours move alike, so each round is checked."""
        reach, first = REACH * self._lattice.spacing, self(present)
        energy = first
        for _ in range(self._settings.rounds):
            moves = unit_moves(self._lattice.dim) * reach
            trial = present + moves[self.problem(present, moves).solve(self._settings.eliminate)]
            if (gain := energy - self(trial)) > 0:
                present, energy = trial, energy - gain
            if gain <= STALL * (first - energy):
                reach = SHRINK * reach
        return present


def label_lattices(
    scans: tuple[Scan, Scan],
    linear: np.ndarray,
    lattices: Sequence[Grid],
    settings: Discrete,
    priors: Sequence[GraphPrior] = (),
) -> Spline:
    """Register the second scan to the first, lattice by lattice. The result does not fold."""
    view, previous = scans[0].grid, lattices[0]
    coefficients = torch.zeros(view.dim, *previous.shape, device="cpu")
    for lattice, prior in itertools.zip_longest(lattices, priors):
        grid = lattice.centred(lattice.spacing / 3, np.ceil(3 * view.extent / lattice.spacing))
        field = evaluate_on_grid(coefficients, previous, grid)
        start = fitting_coefficients(field, lattice, grid).flatten(1).T.double().numpy()
        found = LevelEnergy(scans, linear, lattice, start, settings, prior).lowered(start)
        coefficients, previous = as_tensor(found.T, "cpu").reshape(-1, *lattice.shape), lattice
    return Spline(previous, unfold(to_world(coefficients, previous), previous, view), linear)
