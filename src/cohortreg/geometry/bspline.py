"""The cubic B-spline basis. Past the lattice, the outermost coefficients repeat."""

import itertools

import numpy as np
import torch
from torch import Tensor

from cohortreg.geometry.grid import Grid
from cohortreg.geometry.sampling import interpolate
from cohortreg.geometry.separable import along_axes, as_tensor

FIT_STIFFNESS = 1e-5


def cubic_weights(fraction):  # type: ignore[no-untyped-def]  # arrays and tensors alike
    """Weights of the four control points around a point, `fraction` past the second."""
    first, last = (1 - fraction) ** 3 / 6, fraction**3 / 6
    second = 2 / 3 - fraction**2 + 3 * last
    return first, second, 1 - first - second - last, last


def basis_matrix(positions: np.ndarray, controls: int) -> np.ndarray:
    """(positions, controls) weights, for positions in units of the control spacing."""
    cell = np.floor(positions)
    matrix = np.zeros((len(positions), controls))
    for offset, weight in enumerate(cubic_weights(positions - cell), start=-1):
        columns = (cell + offset).clip(0, controls - 1).astype(int)
        matrix[np.arange(len(positions)), columns] += weight
    return matrix


def parallel_axes(lattice: Grid, grid: Grid) -> list[int] | None:
    """The lattice axis along each axis of the grid, or None if the grid is oblique to it."""
    steps = np.abs(lattice.world_to_index @ grid.affine)[:-1, :-1]
    order = steps.argmax(axis=0)
    drift = (steps.sum(axis=0) - steps.max(axis=0)) * grid.shape
    return order.tolist() if len(set(order)) == grid.dim and drift.max() < 1e-5 else None


def basis_matrices(lattice: Grid, grid: Grid) -> list[np.ndarray]:
    """One basis matrix for each axis of a grid that shares the lattice's axes."""
    relative = lattice.world_to_index @ grid.affine
    return [
        basis_matrix(relative[axis, -1] + relative[axis, axis] * np.arange(size), controls)
        for axis, (size, controls) in enumerate(zip(grid.shape, lattice.shape, strict=True))
    ]


def evaluate_on_grid(coefficients: Tensor, lattice: Grid, grid: Grid) -> Tensor:
    """(channels, *grid.shape), for a grid that shares the lattice's axes."""
    first, *others = basis_matrices(lattice, grid)
    # A slab lies under only a few planes of control points.
    used = np.flatnonzero(first.any(axis=0))
    matrices = [
        as_tensor(m, coefficients.device) for m in (first[:, used[0] : used[-1] + 1], *others)
    ]
    return along_axes(coefficients.narrow(-grid.dim, int(used[0]), matrices[0].shape[1]), matrices)


def evaluate_at(coefficients: Tensor, indices: Tensor) -> Tensor:
    """(channels, ...) at (d, ...) lattice indices.

    Each pair of neighbouring weights is one linear interpolation, so 2^d look-ups do for 4^d.
    """
    cell = indices.floor()
    first, second, third, last = cubic_weights(indices - cell)
    weights = first + second, third + last
    places = cell - 1 + second / weights[0], cell + 1 + last / weights[1]
    total = coefficients.new_zeros(len(coefficients), *indices.shape[1:])
    for sides in itertools.product((0, 1), repeat=len(indices)):
        place = torch.stack([places[side][axis] for axis, side in enumerate(sides)])
        weight = torch.stack([weights[side][axis] for axis, side in enumerate(sides)]).prod(0)
        total.addcmul_(interpolate(coefficients, place), weight)
    return total


def interpolating_coefficients(values: Tensor) -> Tensor:
    """Coefficients whose spline passes through (channels, *shape) values at the control points."""
    inverses = [np.linalg.inv(basis_matrix(np.arange(n), n)) for n in values.shape[1:]]
    # Entries decay geometrically, down to denormal numbers, which are very slow to multiply.
    return along_axes(values, [as_tensor(m.round(9), values.device) for m in inverses])


def fitting_coefficients(values: Tensor, lattice: Grid, grid: Grid) -> Tensor:
    """The least-squares spline for (channels, *grid.shape) values on the lattice's axes."""
    inverses = []
    for basis in basis_matrices(lattice, grid):
        # Control points that the grid hardly sees follow their neighbours.
        steps = np.diff(np.eye(basis.shape[1]), axis=0)
        stiffness = FIT_STIFFNESS * len(basis) / basis.shape[1] * steps.T @ steps
        inverses.append(np.linalg.solve(basis.T @ basis + stiffness, basis.T).round(9))
    return along_axes(values, [as_tensor(inverse, values.device) for inverse in inverses])
