"""Agreement of edge directions, whichever side of an edge is the brighter.

No solver descends this measure, so it can judge their answers.
"""

import itertools

import torch
from torch import Tensor


def edge_features(slopes: Tensor, weights: Tensor) -> Tensor:
    """Edge directions as vectors whose dot product is cos² of the angle, less its mean by chance.

    Args:
        slopes: (d, ...) spatial gradients.
        weights: (...), zero where the image has no data.

    Returns:
        (d (d + 1) / 2, ...), of about equal length on all clear edges and near zero off them.
    """
    dim = len(slopes)
    energy = slopes.square().sum(0)
    typical = (energy.sqrt() * weights).sum() / (weights.sum() + 1e-9)
    scale = weights / (energy + typical**2 + 1e-20)
    diagonal = [slope**2 - energy / dim for slope in slopes]
    mixed = [2**0.5 * a * b for a, b in itertools.combinations(slopes, 2)]
    return torch.stack(diagonal + mixed) * scale


def edge_agreement(first: Tensor, second: Tensor, weights: Tensor) -> float:
    """Correlation of the edge directions of two (d, ...) gradients: 0 by chance, 1 at best."""
    a, b = edge_features(first, weights), edge_features(second, weights)
    return float((a * b).sum() / (a.norm() * b.norm() + 1e-12))
