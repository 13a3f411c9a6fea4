"""Differentiable histograms, for the baselines that descend an information measure."""

import torch
from torch import Tensor

from cohortreg.geometry.bspline import cubic_weights


def parzen(values: Tensor, bins: int) -> Tensor:
    """(..., points) in [0, 1] as (..., points, bins) memberships, through a cubic window."""
    position = values.clamp(0, 1) * (bins - 3.001)
    first = position.detach().floor()
    weights = torch.stack(cubic_weights(position - first), -1)
    columns = first.long()[..., None] + torch.arange(4, device=values.device)
    return values.new_zeros(*values.shape, bins).scatter_(-1, columns, weights)


def information(first: Tensor, second: Tensor) -> Tensor:
    """(...) mutual information in nats, of two (..., points, bins) memberships."""
    joint = first.mT @ second
    joint = joint / (joint.sum((-2, -1), keepdim=True) + 1e-9)
    independent = joint.sum(-1, keepdim=True) * joint.sum(-2, keepdim=True)
    return (joint * ((joint + 1e-9) / (independent + 1e-9)).log()).sum((-2, -1))
