"""The similarity of Li et al. 2024 as evidence for the Gauss-Newton solver."""

from torch import Tensor

from cohortreg.similarity.mixture import IntensityPrior, class_posterior, probability
from cohortreg.similarity.samples import Evidence, Samples

# Labels are coarser than intensities, and a label's errors all point one way.
WEIGHT = 0.3


def mixture_evidence(samples: Samples, membership: Tensor) -> Evidence:
    """Evidence from Eq. 6, under a mixture fitted to these samples alone.

    Args:
        membership: (structures, patches, points), one-hot.
    """
    patches, images, points = samples.values.shape
    values, weight = samples.values.transpose(0, 1).flatten(1), samples.weights.prod(1).flatten()
    membership = membership.flatten(1)
    prior = IntensityPrior.of(values, membership * weight)
    residuals, log_densities = prior.standardised(values)
    posterior = probability(class_posterior(log_densities, prior.counts.float()))[:, None]
    pulls = prior.whitening().float().mT[:, 1:] @ residuals
    expected = (posterior * pulls).sum(0)
    slope = (membership[:, None] * pulls).sum(0) - expected
    fisher = (posterior * (pulls - expected).square()).sum(0)
    return samples.evidence(
        *(
            (WEIGHT * weight * x).view(images - 1, patches, 1, points).transpose(0, 1)
            for x in (slope, fisher)
        )
    )
