"""The B-spline fields of all moving scans, and one Gauss-Newton step on them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cohortreg.geometry.bspline import basis_matrices
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.modes import conjugate_gradient, cosine_modes
from cohortreg.geometry.separable import along_axes, as_tensor
from cohortreg.similarity.samples import Evidence
from cohortreg.solvers.folds import unfold
from cohortreg.solvers.levels import Level
from cohortreg.solvers.patches import Patches, Tissues
from cohortreg.solvers.spectrum import GENTLE, Matern, Spectrum

SOLVER_STEPS = 20
# Near the optimum the curvature is too low, and full steps would swing from side to side.
DAMPING = 0.7
# In sample spacings: further than this, the linearised images no longer hold.
LONGEST_STEP = 1.5


def surprises(evidence: Evidence, dim: int, stride: int = 1) -> tuple[Tensor, Tensor]:
    """(patches, moving): each pull in units of its own variance, and whether the patch can tell."""
    pull = evidence.gradient[::stride].unflatten(1, (-1, dim))
    blocks = evidence.curvature[::stride].unflatten(2, (-1, dim)).unflatten(1, (-1, dim))
    blocks = blocks.diagonal(dim1=1, dim2=3).permute(0, 3, 1, 2)
    stiffness = blocks.diagonal(dim1=2, dim2=3).mean(-1)
    typical = stiffness.mean(0)
    ridge = (0.1 * stiffness + 1e-3 * typical + 1e-12)[..., None, None]
    ridged = blocks + ridge * torch.eye(dim, device=pull.device)
    surprise = (torch.linalg.solve_ex(ridged, pull[..., None]).result[..., 0] * pull).mean(-1)
    return surprise, stiffness > 0.05 * typical


def misfit(evidence: Evidence, dim: int) -> Tensor:
    """How much more the patches pull than their own curvature says that noise would.

    Blur, artefacts and tissue that only one contrast shows all make a patch less sure than it
    claims. Dividing the evidence by this factor keeps the deformation from chasing them.
    """
    surprise, informative = surprises(evidence, dim, 1 + len(evidence.gradient) // 1500)
    return ((surprise * informative).sum() / informative.sum().clamp(min=1)).clamp(min=0.5)


class Fields:
    """One spline for each moving scan, as cosine modes, under a `Spectrum`."""

    def __init__(
        self, lattice: Grid, moving: int, device: torch.device, guess: Matern = GENTLE
    ) -> None:
        self.lattice, self._device = lattice, device
        self._cosines = [cosine_modes(size) for size in lattice.shape]
        self._spectrum = Spectrum(lattice, moving, device, guess)
        self.modes = torch.zeros(moving, lattice.dim, *lattice.shape, device=device)
        self._expected = torch.zeros_like(self.modes)

    def _basis(self, grid: Grid) -> list[Tensor]:
        splines = basis_matrices(self.lattice, grid)
        return [as_tensor(b @ c, self._device) for b, c in zip(splines, self._cosines, strict=True)]

    def unfolded(self, voxels: Grid | None = None) -> Tensor:
        """Remove any fold, and return the (moving, d, *lattice.shape) spline coefficients."""
        forward = [as_tensor(cosines, self._device) for cosines in self._cosines]
        coefficients = along_axes(self.modes, forward)
        coefficients = torch.stack([unfold(c, self.lattice, voxels) for c in coefficients])
        self.modes = self.as_modes(coefficients)
        return coefficients

    def as_modes(self, coefficients: Tensor) -> Tensor:
        backward = [as_tensor(cosines.T / len(cosines), self._device) for cosines in self._cosines]
        return along_axes(coefficients.to(self._device), backward)

    def _trust(self, evidence: Evidence, level: Level) -> Tensor:
        """The weight of all patches, or of each."""
        return 1 / misfit(evidence, self.lattice.dim) / level.distrust

    def _information(self, curvature: Tensor, cells: Grid) -> Tensor:
        return curvature.diagonal().T.reshape(*self.modes.shape[:2], *cells.shape).mean(1)

    def _advance(self, gradient: Tensor, curvature: Tensor, patches: Patches, level: Level) -> None:
        """Toward the minimum of a quadratic on the cells, under the spectrum."""
        leading, cells = self.modes.shape[:2], patches.cells
        basis = self._basis(cells)
        adjoint = [matrix.T.contiguous() for matrix in basis]
        precision = 1 / self._spectrum.variance

        def to_modes(by_cell: Tensor) -> Tensor:
            return along_axes(by_cell.view(*leading, *cells.shape), adjoint)

        def hessian_times(modes: Tensor) -> Tensor:
            shift = along_axes(modes, basis).view(-1, cells.size)
            pull = curvature[0] * shift[0]
            for column, component in zip(curvature[1:], shift[1:], strict=True):
                pull.addcmul_(column, component)
            return to_modes(pull).addcmul_(modes, precision)

        information = self._information(curvature, cells)
        diagonal = along_axes(information[:, None], [matrix**2 for matrix in adjoint]) + precision
        downhill = -(to_modes(gradient) + (self.modes - self._expected) * precision)
        change = conjugate_gradient(hessian_times, downhill, diagonal, SOLVER_STEPS)
        moves = along_axes(change, basis).square().sum(1).flatten(1)[:, patches.active]
        allowed = LONGEST_STEP * level.reach / moves.max().sqrt()
        self.modes += change * allowed.clamp(max=DAMPING)

    def step(
        self,
        patches: Patches,
        linears: Sequence[np.ndarray],
        level: Level,
        learn: bool,
        structures: Tissues | None,
    ) -> None:
        """One Gauss-Newton step; with `learn`, the spectrum then follows the fit."""
        if not len(patches.active):
            return
        cells, field = patches.cells, along_axes(self.modes, self._basis(patches.grid))
        shifts = patches.gather(field.flatten(0, 1)).unflatten(0, self.modes.shape[:2])
        evidence = patches.evidence(linears, shifts, structures=structures)
        trust = self._trust(evidence, level)

        def on_cells(by_patch: Tensor) -> Tensor:
            spread = by_patch.new_zeros(*by_patch.shape[1:], cells.size)
            return spread.index_copy_(-1, patches.active, by_patch.movedim(0, -1) * trust)

        curvature = on_cells(evidence.curvature)
        self._advance(on_cells(evidence.gradient), curvature, patches, level)
        if learn:
            remainder = self.modes - self._expected
            self._spectrum.learn(remainder, self._information(curvature, cells), cells)
