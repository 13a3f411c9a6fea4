"""Bending energy."""

import itertools
from collections.abc import Sequence

from torch import Tensor


def bending_energy(field: Tensor, spacing: Sequence[float]) -> Tensor:
    """The mean over nodes and channels of all squared second derivatives along the last axes."""
    axes = range(-len(spacing), 0)
    slopes = {axis: field.diff(dim=axis) for axis in axes}
    total = field.new_zeros(())
    for first, second in itertools.combinations_with_replacement(axes, 2):
        curvature = slopes[first].diff(dim=second)
        scale = (1 if first == second else 2) / (spacing[first] * spacing[second]) ** 2
        total = total + curvature.square().sum() * (scale / max(curvature.numel(), 1))
    return total
