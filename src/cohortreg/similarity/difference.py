"""Scans of one contrast differ by noise, and by whatever has spoiled one of them."""

from cohortreg.similarity.samples import Evidence, Samples

# Cauchy's loss with this width, in deviations, keeps 95% of least squares' efficiency.
WIDTH = 2.385
MEDIAN_TO_DEVIATION = 1.4826
# Of the intensity range: interpolation alone errs by this much.
LEAST_NOISE = 0.02


def robust_difference(samples: Samples) -> Evidence:
    """Evidence from Cauchy's loss on each moving scan's difference from the reference."""
    residuals = samples.values[:, 1:] - samples.values[:, :1]
    weights = samples.weights[:, 1:] * samples.weights[:, :1]
    seen = residuals.abs().where(weights > 0.5, float("nan")).transpose(0, 1).flatten(1)
    noise = (MEDIAN_TO_DEVIATION * seen.nanmedian(1).values).nan_to_num(1).clamp(min=LEAST_NOISE)
    weights = weights / (noise[:, None] ** 2 + (residuals / WIDTH) ** 2)
    return samples.evidence((weights * residuals)[:, :, None], weights[:, :, None])
