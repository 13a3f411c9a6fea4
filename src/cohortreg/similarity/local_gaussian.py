"""All contrasts as one Gaussian in each patch: exact at short range, and blind to bias fields."""

import torch

from cohortreg.similarity.samples import Evidence, Samples

# Intensity differences below this share of the range are taken for noise.
NOISE_FLOOR = 0.003


def local_gaussian(samples: Samples) -> Evidence:
    """Evidence from minus the total correlation, ½ (log det C − Σ log Cᵢᵢ), of each point's patch.

    The square of the reference joins as one more contrast. Without it, an edge whose intensities
    are related by a curve looks like an edge that is shifted.
    """
    patches, moving, dim, _ = samples.slopes.shape
    images = moving + 1
    channels = images + 1

    # An image that covers under half of a patch leaves it. The others keep the points they share.
    reference_weight = samples.weights[:, :1]
    cover = (samples.weights * reference_weight).sum(2) / (reference_weight.sum(2) + 1e-6)
    presence = (2 * cover - 1).clamp(1e-6, 1)
    weight = reference_weight.clone()
    for image in range(1, images):
        insists = (4 * presence[:, image, None, None]).clamp(max=1)
        weight *= torch.addcmul(1 - insists, samples.weights[:, image, None], insists)
    count = weight.sum(2, keepdim=True) + 1e-6

    reference = samples.values[:, :1]
    squared = (reference - reference.mean(2, keepdim=True)).square_()
    squared /= squared.mean(2, keepdim=True).sqrt() + 0.02
    features = torch.cat([squared, samples.values, samples.slopes.flatten(1, 2)], dim=1)
    features -= features @ (weight / count).mT
    features *= weight.sqrt()
    moments = (features @ features.mT).div_(count)

    covariance = moments[:, :channels, :channels].clone()
    variance = covariance.diagonal(dim1=1, dim2=2)
    variance += NOISE_FLOOR**2
    variance[:, 2:] /= presence[:, 1:]
    precision = torch.linalg.inv_ex(covariance).inverse
    slope_by_value = moments[:, channels:, :channels]
    regression = (slope_by_value @ precision).view(patches, moving, dim, channels)

    def own_image(by_channel: torch.Tensor) -> torch.Tensor:
        return by_channel[..., 2:].diagonal(dim1=1, dim2=3).mT

    marginal = own_image(slope_by_value.view(regression.shape)) / variance[:, 2:, None]
    gradient = (own_image(regression) - marginal) * count

    # A shift shows only in the part of the gradient that a change of contrast cannot mimic, and
    # only as far as the other images explain this one.
    visible = moments[:, channels:, channels:] - regression.flatten(1, 2) @ slope_by_value.mT
    coupling = precision[:, 2:, 2:]
    explained = 1 - 1 / (variance[:, 2:] * coupling.diagonal(dim1=1, dim2=2))
    correlation = explained.clamp(min=0).sqrt()
    coupling = coupling * correlation[:, :, None] * correlation[:, None] * count
    curvature = visible.view(patches, moving, dim, moving, dim) * coupling[:, :, None, :, None]
    return Evidence(gradient.flatten(1), curvature.reshape(visible.shape))
