"""The similarity of Li et al. 2024 as evidence for the Gauss-Newton solver."""

import torch
from torch import Tensor

from cohortreg.similarity.mixture import IntensityPrior, class_posterior, probability
from cohortreg.similarity.samples import Evidence, Samples

# Points times structures at a time, which bounds the memory that an atlas' labels take.
CHUNK = 2**19


def _derivatives(prior: IntensityPrior, values: Tensor, membership: Tensor) -> Tensor:
    """(2, moving, points): the cross-entropy's slope by each intensity, and its curvature."""
    residuals, log_densities = prior.standardised(values)
    posterior = probability(class_posterior(log_densities, prior.counts.float()))[:, None]
    pulls = prior.whitening().float().mT[:, 1:] @ residuals
    expected = (posterior * pulls).sum(0)
    slope = (membership[:, None] * pulls).sum(0) - expected
    return torch.stack([slope, (posterior * (pulls - expected).square()).sum(0)])


def _unlabelled(prior: IntensityPrior, values: Tensor) -> Tensor:
    """The same for minus the log likelihood, with the curvature that EM would give it."""
    residuals, log_densities = prior.standardised(values)
    posterior = probability(class_posterior(log_densities, prior.counts.float()))
    whitening = prior.whitening().float().mT[:, 1:]
    slope = (posterior[:, None] * (whitening @ residuals)).sum(0)
    return torch.stack([slope, whitening.square().sum(2).T @ posterior])


def mixture_evidence(samples: Samples, known: Tensor | IntensityPrior, strength: float) -> Evidence:
    """Evidence from Eq. 6 under a mixture fitted to these samples, or from a cohort's mixture.

    Args:
        known: one-hot (structures, patches, points) memberships, or the cohort's mixture.
        strength: the weight of this term beside the others.
    """
    patches, images, points = samples.values.shape
    values, weight = samples.values.transpose(0, 1).flatten(1), samples.weights.prod(1).flatten()
    if isinstance(known, IntensityPrior):
        parts = [_unlabelled(known, x) for x in values.split(CHUNK // len(known.counts), dim=1)]
    else:
        membership = known.flatten(1)
        prior = IntensityPrior.of(values, membership * weight)
        pieces = (x.split(CHUNK // len(membership), dim=1) for x in (values, membership))
        parts = [_derivatives(prior, *piece) for piece in zip(*pieces, strict=True)]
    slope, fisher = torch.cat(parts, dim=2)
    return samples.evidence(
        *(
            (strength * weight * x).view(images - 1, patches, 1, points).transpose(0, 1)
            for x in (slope, fisher)
        )
    )
