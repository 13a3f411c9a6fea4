"""Deform all moving scans together toward the reference, by Gauss-Newton on B-splines."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from cohortreg.geometry.bspline import basis_matrices
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.separable import along_axes, as_tensor
from cohortreg.geometry.transforms import Spline
from cohortreg.progress import Progress, silent
from cohortreg.similarity.samples import Evidence
from cohortreg.solvers.folds import unfold
from cohortreg.solvers.levels import Level, deformable_levels, for_spread
from cohortreg.solvers.patches import Patches, make_probes
from cohortreg.solvers.scan import Scan, Structures, shared_region
from cohortreg.solvers.spectrum import Spectrum, cosine_modes

SOLVER_STEPS = 20
# Near the optimum the curvature is too low, and full steps would swing from side to side.
DAMPING = 0.7
# In sample spacings: further than this, the linearised images no longer hold.
LONGEST_STEP = 1.5


def misfit(evidence: Evidence, dim: int) -> Tensor:
    """How much more the patches pull than their own curvature says that noise would.

    Blur, artefacts and tissue that only one contrast shows all make a patch less sure than it
    claims. Dividing the evidence by this factor keeps the deformation from chasing them.
    """
    stride = 1 + len(evidence.gradient) // 1500
    pull = evidence.gradient[::stride].unflatten(1, (-1, dim))
    blocks = evidence.curvature[::stride].unflatten(2, (-1, dim)).unflatten(1, (-1, dim))
    blocks = blocks.diagonal(dim1=1, dim2=3).permute(0, 3, 1, 2)
    stiffness = blocks.diagonal(dim1=2, dim2=3).mean(-1)
    typical = stiffness.mean(0)
    ridge = (0.1 * stiffness + 1e-3 * typical + 1e-12)[..., None, None]
    ridged = blocks + ridge * torch.eye(dim, device=pull.device)
    surprise = (torch.linalg.solve_ex(ridged, pull[..., None]).result[..., 0] * pull).mean(-1)
    informative = stiffness > 0.05 * typical
    return ((surprise * informative).sum() / informative.sum().clamp(min=1)).clamp(min=0.5)


def conjugate_gradient(
    multiply: Callable[[Tensor], Tensor], target: Tensor, diagonal: Tensor
) -> Tensor:
    """Approach x with `multiply(x) = target`, in a fixed number of preconditioned steps."""
    solution, residual = torch.zeros_like(target), target.clone()
    direction = residual / diagonal
    size = (residual * direction).sum()
    for _ in range(SOLVER_STEPS):
        product = multiply(direction)
        length = size / ((direction * product).sum() + 1e-30)
        solution.addcmul_(direction, length)
        residual.addcmul_(product, length, value=-1)
        scaled = residual / diagonal
        size, previous = (residual * scaled).sum(), size
        direction = scaled.addcmul_(direction, size / (previous + 1e-30))
    return solution


class Fields:
    """One spline for each moving scan, as cosine modes, under a `Spectrum`."""

    def __init__(self, lattice: Grid, moving: int, device: torch.device) -> None:
        self._lattice, self._device = lattice, device
        self._cosines = [cosine_modes(size) for size in lattice.shape]
        self._spectrum = Spectrum(lattice, moving, device)
        self.modes = torch.zeros(moving, lattice.dim, *lattice.shape, device=device)

    def _basis(self, grid: Grid) -> list[Tensor]:
        splines = basis_matrices(self._lattice, grid)
        return [as_tensor(b @ c, self._device) for b, c in zip(splines, self._cosines, strict=True)]

    def unfolded(self, voxels: Grid | None = None) -> Tensor:
        """Remove any fold, and return the (moving, d, *lattice.shape) spline coefficients."""
        forward = [as_tensor(cosines, self._device) for cosines in self._cosines]
        coefficients = along_axes(self.modes, forward)
        coefficients = torch.stack([unfold(c, self._lattice, voxels) for c in coefficients])
        self.modes = along_axes(coefficients, [cosines.T / len(cosines) for cosines in forward])
        return coefficients

    def step(
        self,
        patches: Patches,
        linears: Sequence[np.ndarray],
        level: Level,
        learn: bool,
        structures: Structures | None,
    ) -> None:
        """One Gauss-Newton step; with `learn`, the spectrum then follows the fit."""
        if not len(patches.active):
            return
        leading, cells = self.modes.shape[:2], patches.cells
        field = along_axes(self.modes, self._basis(patches.grid))
        shifts = patches.gather(field.flatten(0, 1)).unflatten(0, leading)
        evidence = patches.evidence(linears, shifts, structures=structures)
        trust = 1 / misfit(evidence, cells.dim) / level.distrust

        def on_cells(by_patch: Tensor) -> Tensor:
            spread = by_patch.new_zeros(*by_patch.shape[1:], cells.size)
            return spread.index_copy_(-1, patches.active, (by_patch * trust).movedim(0, -1))

        gradient, curvature = on_cells(evidence.gradient), on_cells(evidence.curvature)
        information = curvature.diagonal().T.reshape(*leading, *cells.shape).mean(1)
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

        diagonal = along_axes(information[:, None], [matrix**2 for matrix in adjoint]) + precision
        downhill = -(to_modes(gradient) + self.modes * precision)
        change = conjugate_gradient(hessian_times, downhill, diagonal)
        moves = along_axes(change, basis).square().sum(1).flatten(1)[:, patches.active]
        allowed = LONGEST_STEP * level.spacing / moves.max().sqrt()
        self.modes += change * allowed.clamp(max=DAMPING)
        if learn:
            self._spectrum.learn(self.modes, information, cells)


def deform(
    scans: Sequence[Scan],
    linears: Sequence[np.ndarray],
    progress: Progress = silent,
    structures: Structures | None = None,
) -> list[Spline]:
    """A transform for each of `scans[1:]`, starting from `linears`. None of them folds."""
    region = shared_region(scans[0].anatomy(), scans[1:], linears)
    lattice, levels = deformable_levels(region)
    probes = make_probes(scans, linears, levels[0])
    levels = for_spread(levels, Patches(probes, region, levels[0]).spread(linears))
    fields = Fields(lattice, len(linears), scans[0].device)
    done, total = 0, sum(level.steps for level in levels)
    for level in levels:
        if level is not levels[0]:
            probes = make_probes(scans, linears, level)
        finest, visited = level is levels[-1], []
        for step in range(level.steps):
            patches = Patches(probes, region, level, tiling=step)
            fields.step(
                patches, linears, level, finest and step > 0, structures if finest else None
            )
            visited.append(fields.modes.clone())
            progress("Deforming", done := done + 1, total)
        if finest:
            # Each tiling has its own noise, so the mean of the last few is closer than any one.
            fields.modes = torch.stack(visited[level.steps // 2 :]).mean(0)
        coefficients = fields.unfolded(scans[0].grid if finest else None)
    return [Spline(lattice, c.cpu(), m) for c, m in zip(coefficients, linears, strict=True)]
