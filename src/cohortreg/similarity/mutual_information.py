"""Mutual information over whole images: it sees far, but bias fields mislead it."""

import itertools

import torch
from torch import Tensor

from cohortreg.geometry.separable import as_tensor, gaussian_matrix
from cohortreg.similarity.samples import Evidence, Samples

BINS = 64
PARZEN_BINS = 1.5
MOVING_PAIR_WEIGHT = 0.5


def joint_probability(counts: Tensor) -> Tensor:
    """(pairs, bins, bins) from (pairs, bins²) histograms, through a Parzen window."""
    window = as_tensor(gaussian_matrix(BINS, PARZEN_BINS), counts.device)
    joint = window @ counts.view(-1, BINS, BINS) @ window.T
    return joint / (joint.sum((1, 2), keepdim=True) + 1e-12)


def log_ratio(joint: Tensor) -> Tensor:
    """log p(a, b) / p(a) p(b) for (pairs, bins, bins) probabilities, floored in empty bins."""
    independent = joint.sum(2, keepdim=True) * joint.sum(1, keepdim=True)
    return torch.log((joint + 0.01 * independent + 1e-7) / (independent + 1e-7))


def mutual_information(samples: Samples, groupwise: bool = True) -> Evidence:
    """Evidence from minus the summed mutual information of pairs of images.

    Args:
        groupwise: also pair the moving images with each other, and not only with the reference.
    """
    patches, moving, _, points = samples.slopes.shape
    pairs = [(a, b) for a, b in itertools.combinations(range(moving + 1), 2) if groupwise or a == 0]
    bins = samples.values.transpose(0, 1).mul(BINS - 1).round_().long().flatten(1)
    weights = samples.weights.transpose(0, 1).flatten(1)
    cells = [torch.add(bins[b], bins[a], alpha=BINS) for a, b in pairs]
    shares = [weights[a] * weights[b] * (MOVING_PAIR_WEIGHT if a else 1) for a, b in pairs]

    counts = weights.new_zeros(len(pairs), BINS * BINS)
    for count, cell, share in zip(counts, cells, shares, strict=True):
        count.index_add_(0, cell, share)
    joint = joint_probability(counts)

    slope = weights.new_zeros(moving, patches * points)
    curvature = torch.zeros_like(slope)
    tables = torch.gradient(log_ratio(joint), spacing=1 / (BINS - 1), dim=(1, 2))
    for side, table in enumerate(tables):
        # Fisher information, given the other image's intensity: never negative, unlike the Hessian.
        fisher = (joint * table**2).sum(side + 1, True) / (joint.sum(side + 1, True) + 1e-9)
        slopes, fishers = table.flatten(1), fisher.expand_as(table).flatten(1)
        for number, (pair, cell, share) in enumerate(zip(pairs, cells, shares, strict=True)):
            if image := pair[side]:
                slope[image - 1].addcmul_(slopes[number].index_select(0, cell), share, value=-1)
                curvature[image - 1].addcmul_(fishers[number].index_select(0, cell), share)

    slope, curvature = (
        x.view(moving, patches, 1, points).transpose(0, 1) for x in (slope, curvature)
    )
    return samples.evidence(slope, curvature)
