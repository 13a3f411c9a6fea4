"""The Gaussian mixture of Li et al. 2024: one component for each labelled structure."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

# A constant background has no variance. Intensities are in [0, 1].
SMALLEST_DEVIATION = 0.03


@dataclass(frozen=True)
class IntensityPrior:
    """What each structure looks like in all contrasts at once (Eq. 1–4).

    Attributes:
        counts: (structures,) voxels seen; their shares are the mixture's weights.
        means: (structures, contrasts).
        covariances: (structures, contrasts, contrasts), without the floor.
    """

    counts: Tensor
    means: Tensor
    covariances: Tensor

    @classmethod
    def of(cls, values: Tensor, membership: Tensor) -> Self:
        """Eq. 4 for (contrasts, voxels) values and (structures, voxels) memberships."""
        counts = membership.sum(1)
        shares = membership / counts.clamp(min=1e-9)[:, None]
        means = shares @ values.T
        covariances = []
        for share, mean in zip(shares, means, strict=True):
            centred = values - mean[:, None]
            covariances.append((centred * share) @ centred.T)
        return cls(counts.double(), means.double(), torch.stack(covariances).double())

    def __add__(self, other: Self) -> Self:
        """The prior of both sets of voxels together, so that a cohort is pooled in one pass."""
        counts = self.counts + other.counts
        share = (other.counts / counts.clamp(min=1e-9))[:, None, None]
        gap = (other.means - self.means)[:, :, None]
        between = share * (1 - share) * gap * gap.mT
        covariances = self.covariances.lerp(other.covariances, share) + between
        return type(self)(counts, self.means + (share * gap)[..., 0], covariances)

    def to(self, device: torch.device) -> Self:
        return type(self)(*(part.to(device) for part in vars(self).values()))

    def structure(self, number: int) -> Self:
        return type(self)(*(part[number : number + 1] for part in vars(self).values()))

    def marginal(self, contrasts: list[int]) -> Self:
        covariances = self.covariances[:, contrasts][:, :, contrasts]
        return type(self)(self.counts, self.means[:, contrasts], covariances)

    def whitening(self) -> Tensor:
        """(structures, contrasts, contrasts): the W whose WᵀW is the floored precision."""
        identity = torch.eye(self.means.shape[1], dtype=torch.float64, device=self.means.device)
        root = torch.linalg.cholesky_ex(self.covariances + SMALLEST_DEVIATION**2 * identity).L
        return torch.linalg.solve_triangular(root, identity, upper=False)

    def standardised(
        self, values: Tensor, whitening: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """W(v − μ) as (..., structures, contrasts, voxels), and log p(v | structure) (Eq. 2–3)."""
        whitening = self.whitening() if whitening is None else whitening
        offsets = (whitening @ self.means[..., None]).to(values)
        residuals = whitening.flatten(0, 1).to(values) @ values
        residuals = residuals.unflatten(-2, self.means.shape) - offsets
        scale = whitening.diagonal(dim1=1, dim2=2).log().sum(1, keepdim=True).to(values)
        constant = scale - 0.5 * self.means.shape[1] * math.log(2 * math.pi)
        return residuals, constant - 0.5 * residuals.square().sum(-2)


def pooled(batches: Iterable[tuple[Tensor, Tensor]]) -> IntensityPrior:
    """The prior of (batch, contrasts, ...) values and (batch, structures, ...) memberships."""
    priors = (IntensityPrior.of(*(x.transpose(0, 1).flatten(1) for x in pair)) for pair in batches)
    return sum(priors, next(priors))


def class_posterior(log_densities: Tensor, shares: Tensor) -> Tensor:
    """Log p(structure | intensities), Eq. 5.

    Args:
        log_densities: (..., structures, voxels).
        shares: (..., structures), this subject's label shares; zero for an absent structure.
    """
    logits = log_densities + shares.log()[..., None].clamp(min=-1e6)
    logits = logits - logits.detach().amax(-2, keepdim=True)
    return logits - probability(logits).sum(-2, keepdim=True).log()


def probability(log_probability: Tensor) -> Tensor:
    """The exponential, kept clear of denormal numbers, which are very slow to compute with."""
    return log_probability.clamp(min=-25).exp()
