"""Sample all contrasts in small patches that tile the anatomy."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.sampling import (
    depth_inside,
    grid_points,
    interpolate_batches,
    transform_points,
)
from cohortreg.geometry.separable import as_tensor, central_differences
from cohortreg.similarity.difference import robust_difference
from cohortreg.similarity.local_gaussian import local_gaussian
from cohortreg.similarity.mixture import IntensityPrior
from cohortreg.similarity.mixture_evidence import mixture_evidence
from cohortreg.similarity.mutual_information import mutual_information
from cohortreg.similarity.samples import Evidence, Samples
from cohortreg.solvers.levels import Level
from cohortreg.solvers.scan import FOREGROUND, Layer, Scan, Structures

Tissues = Structures | IntensityPrior


class Probe:
    """A layer, packed so that one interpolation gives value, gradient and validity."""

    def __init__(self, layer: Layer, slopes: bool = True) -> None:
        self.grid, self._has_gaps = layer.grid, layer.valid is not None
        self.device = layer.values.device
        self._channels = 1 + self.grid.dim * slopes
        if not slopes and layer.valid is None:
            self._volume = layer.values[None]
            return
        # A voxel's channels lie side by side in memory, so one cache line serves them all.
        packed = layer.values.new_empty(*self.grid.shape, self._channels + self._has_gaps)
        self._volume = packed.movedim(-1, 0)
        self._volume[0] = layer.values
        if slopes:
            central_differences(layer.values, out=self._volume[1 : self._channels])
        if layer.valid is not None:
            self._volume[-1] = layer.valid

    def slope_matrix(self, linear: np.ndarray) -> np.ndarray:
        """Sampled slopes times this are gradients per mm, in the space that `linear` maps from."""
        return (self.grid.world_to_index @ linear)[:-1, :-1] / 2

    def sample(self, points: Tensor, linear: np.ndarray) -> tuple[Tensor, Tensor]:
        """(patches, channels, n) samples and their weights, at `linear` of (d, patches, n)."""
        indices = transform_points(self.grid.world_to_index @ linear, points)
        sampled = interpolate_batches(self._volume, indices)
        # Weights fade at the edge, or the cost would jump as points cross it.
        weight = depth_inside(self.grid.shape, indices).add_(0.5).clamp_(0, 1)
        if self._has_gaps:
            weight *= (2 * sampled[:, -1] - 1).clamp_(min=0)
        return sampled[:, : self._channels], weight

    def sample_grid(self, points: Tensor, linear: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """Values, (d, *shape) gradients per mm and weights, at `linear` of (d, *shape) points."""
        sampled, weights = self.sample(points.flatten(2), linear)
        to_mm = homogeneous(self.slope_matrix(linear).T)
        slopes = transform_points(to_mm, sampled[:, 1:].swapdims(0, 1)).view_as(points)
        return sampled[:, 0].view_as(points[0]), slopes, weights.view_as(points[0])


def common_variance(grids: Sequence[Grid]) -> list[np.ndarray]:
    """For each grid's axes, the blur (mm²) of the grid whose voxels are widest that way."""
    widths = [grid.affine[:-1, :-1] for grid in grids]
    return [
        np.max([np.square(grid.direction.T @ width).sum(1) for width in widths], axis=0) / 12
        for grid in grids
    ]


def make_probes(scans: Sequence[Scan], linears: Sequence[np.ndarray], level: Level) -> list[Probe]:
    """The reference and the moving scans, all as blurred as the thickest slices among them."""
    placed = [s.grid.moved(np.linalg.inv(m)) for s, m in zip(scans[1:], linears, strict=True)]
    variances = common_variance([scans[0].grid, *placed])
    blurs = [0 if level.difference_term else level.blur, *[level.blur] * len(linears)]
    return [
        Probe(scan.blurred(variance + blur**2, 0.55 * level.spacing), slopes=scan is not scans[0])
        for scan, variance, blur in zip(scans, variances, blurs, strict=True)
    ]


def patch_shape(spacing: np.ndarray, room: Sequence[int], points: int) -> tuple[int, ...]:
    """The most nearly cubic block of at least so many points, within `room`."""
    shape = np.ones(len(spacing), int)
    while shape.prod() < points and any(shape < room):
        length = np.where(shape < room, (shape + 0.5) * spacing, np.inf)
        shape[length.argmin()] += 1
    return tuple(shape.tolist())


class Patches:
    """The patches of one level that hold anatomy, with the reference already sampled.

    Attributes:
        grid: all sample points, in anatomy or not.
        cells: one node at the centre of each patch of `grid`.
        active: flat indices into `cells`.
        points: (d, active patches, points in each).
    """

    def __init__(self, probes: Sequence[Probe], region: Grid, level: Level, tiling: int = 0):
        """`tiling` numbers the ways to lay the patches, each with its borders elsewhere."""
        reference, *self._moving = probes
        self._level = level
        step = (level.spacing / region.spacing).clip(1)
        needed = max(25, 5 * len(probes)) if level.local_term else 2**region.dim
        room = np.ceil(region.shape / step).tolist()
        self.shape = patch_shape(step * region.spacing, room, needed)
        length = step * self.shape
        # An additive recurrence with irrational steps spreads any run of tilings evenly.
        shift = np.floor(tiling * np.array([0.8192, 0.671, 0.5497])[: region.dim] % 1 * length)
        counts = np.ceil((region.shape + shift) / length)
        self.grid = region.subgrid(-shift, step, counts * self.shape)
        self.cells = self.grid.resized(counts)

        device = reference.device
        within = self.grid.subgrid(0, 1, self.shape)
        offsets = grid_points(within, device).flatten(1) - as_tensor(within.centre, device)[:, None]
        centres = grid_points(self.cells, device).flatten(1)
        points = centres[:, :, None] + offsets[:, None]
        values, weights = reference.sample(points, np.eye(region.dim + 1))
        # Choosing by brightness would keep the patches whose noise is high, and bias a difference.
        shown = weights if level.difference_term else values[:, 0] * weights.sign()
        self.active = (shown.amax(1) > FOREGROUND).nonzero()[:, 0]
        self.centres = centres[:, self.active]
        self.points = self.centres[:, :, None] + offsets[:, None]
        self._values = values.index_select(0, self.active)
        self._weights = weights.index_select(0, self.active)

    def gather(self, field: Tensor) -> Tensor:
        """(channels, *grid.shape) as (channels, active patches, points in each)."""
        dim = self.grid.dim
        strides = [math.prod(self.grid.shape[axis + 1 :]) for axis in range(dim)]
        flat = torch.arange(self.grid.size, device=field.device, dtype=torch.int32).as_strided(
            (*self.cells.shape, *self.shape), (*np.multiply(strides, self.shape).tolist(), *strides)
        )
        order = flat.reshape(self.cells.size, -1).index_select(0, self.active)
        return field.flatten(1).index_select(1, order.flatten()).view(-1, *order.shape)

    def samples(self, linears: Sequence[np.ndarray], shifts: Tensor | None = None) -> Samples:
        """`shifts` are (moving, d, active patches, points in each), and come before `linears`."""
        sampled = [
            probe.sample(self.points if shifts is None else self.points + shifts[number], linear)
            for number, (probe, linear) in enumerate(zip(self._moving, linears, strict=True))
        ]
        return Samples(
            values=torch.cat([self._values, *(values[:, :1] for values, _ in sampled)], dim=1),
            slopes=torch.stack([values[:, 1:] for values, _ in sampled], dim=1),
            weights=torch.stack([self._weights, *(weights for _, weights in sampled)], dim=1),
        )

    def evidence(
        self,
        linears: Sequence[np.ndarray],
        shifts: Tensor | None = None,
        groupwise: bool = True,
        structures: Tissues | None = None,
    ) -> Evidence:
        """The cost of a further shift of each patch, in reference mm.

        Args:
            groupwise: False if the moving scans are rival poses, which must not see each other.
            structures: the reference's labels or a cohort's intensity prior, for the mixture term.
        """
        samples = self.samples(linears, shifts)
        terms = [mutual_information(samples, groupwise)] if self._level.global_term else []
        terms += [local_gaussian(samples)] if self._level.local_term else []
        terms += [robust_difference(samples)] if self._level.difference_term else []
        if structures:
            known = structures.at(self.points) if isinstance(structures, Structures) else structures
            terms += [mixture_evidence(samples, known, self._level.mixture)]
        matrices = [p.slope_matrix(m) for p, m in zip(self._moving, linears, strict=True)]
        to_mm = torch.block_diag(*(as_tensor(m, self.points.device) for m in matrices))
        return sum(terms[1:], terms[0]).in_terms_of(to_mm)

    def spread(self, linears: Sequence[np.ndarray]) -> float:
        """The smallest share of the patches in view that holds four fifths of the evidence."""
        if not len(self.active):
            return 1
        weights = self.samples(linears).weights
        in_view = (weights[:, :1] * weights[:, 1:]).sum(2).amax(1) > 0.5 * weights[:, 0].sum(1)
        if not in_view.any():
            return 1
        stiffness = self.evidence(linears).curvature.diagonal(dim1=1, dim2=2).sum(1)[in_view]
        strongest = stiffness.sort(descending=True).values.cumsum(0)
        return (int((strongest < 0.8 * strongest[-1]).sum()) + 0.5) / len(strongest)
