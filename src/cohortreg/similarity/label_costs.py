"""What it costs to shift each control point by each label (Glocker et al. 2009, Eq. 10).

Each function takes the reference, the moving scan as it lies now, and a `Pool`. Its `Measure` maps
the (labels, *shape) moving scan under each shift to (labels, *lattice.shape) costs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cohortreg.geometry.separable import along_axes
from cohortreg.similarity.mutual_information import BINS, joint_probability, log_ratio

# Of the intensity range: a window that varies less than this holds only noise.
NOISE_FLOOR = 0.02

Measure = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Pool:
    """The mean around each control point, under the paper's weighting function.

    Attributes:
        weights: of the samples; zero where a scan has no data.
        windows: for each axis, (controls, samples).
    """

    weights: Tensor
    windows: Sequence[Tensor]

    def __call__(self, values: Tensor) -> Tensor:
        return along_axes(values * self.weights, self.windows)


def squared_difference(reference: Tensor, moving: Tensor, pool: Pool) -> Measure:
    return lambda shifted: pool((shifted - reference).square_())


def correlation(reference: Tensor, moving: Tensor, pool: Pool) -> Measure:
    cover = pool(torch.ones_like(reference)) + 1e-6
    mean = pool(reference) / cover
    spread = (pool(reference**2) / cover - mean**2).clamp(min=0) + NOISE_FLOOR**2

    def measure(shifted: Tensor) -> Tensor:
        own, square, product = (pool(x) / cover for x in (shifted, shifted**2, shifted * reference))
        variance = (square - own**2).clamp_(min=0) + NOISE_FLOOR**2
        return -cover * (product - own * mean) / (variance * spread).sqrt()

    return measure


def information(reference: Tensor, moving: Tensor, pool: Pool) -> Measure:
    """Minus each pair of intensities' share of the mutual information that the scans have now."""
    rows = reference.mul(BINS - 1).round_().int() * BINS
    cells = (rows + moving.mul(BINS - 1).round_().int()).flatten()
    counts = reference.new_zeros(BINS**2).index_add_(0, cells, pool.weights.flatten())
    table = -log_ratio(joint_probability(counts[None])).flatten()
    rises = table.diff(append=table[-1:])

    def measure(shifted: Tensor) -> Tensor:
        position = shifted * (BINS - 1.001)
        cells = (position.int() + rows).flatten()
        below, rise = (x.index_select(0, cells).view_as(shifted) for x in (table, rises))
        return pool(below.addcmul_(rise, position.frac_()))

    return measure


MEASURES = {"ssd": squared_difference, "ncc": correlation, "mi": information}
