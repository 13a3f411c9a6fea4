"""Many small Gaussian mixtures at once: fitted by EM, sized by MDL, and compared."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

MOST_COMPONENTS = 5
EM_STEPS, EM_TOLERANCE = 60, 1e-3
DRAWS = 2**14
# Numbers in the largest array of one piece of work.
CHUNK = 2**21
LEAST_OVERLAP = 1e-30


def _monomials(points: Tensor) -> Tensor:
    """(..., n, d) points as (..., n, (1 + d)²): a Gaussian's logarithm is linear in these."""
    # With the points last in memory, since products along a short axis are slow.
    lifted = functional.pad(points.mT.contiguous(), (0, 0, 1, 0), value=1.0)
    return (lifted[..., :, None, :] * lifted[..., None, :, :]).flatten(-3, -2).mT


def _exp(values: Tensor) -> Tensor:
    """Kept clear of denormal numbers, which are very slow to compute with."""
    return values.clamp(min=-60).exp_()


def _log_sum(terms: Tensor) -> Tensor:
    """Over the components, which are the second axis."""
    if terms.shape[1] == 1:
        return terms[:, 0]
    largest = terms.amax(1, keepdim=True)
    return _exp(terms - largest).sum(1).log_() + largest[:, 0]


@dataclass(frozen=True)
class Mixtures:
    """In float64. A mixture with fewer components than the others has weights of zero.

    Attributes:
        weights: (mixtures, components).
        means: (mixtures, components, d).
        covariances: (mixtures, components, d, d).
    """

    weights: Tensor
    means: Tensor
    covariances: Tensor

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, chosen: slice | Tensor) -> Self:
        return type(self)(*(part[chosen] for part in vars(self).values()))

    @property
    def sizes(self) -> Tensor:
        return (self.weights > 0).sum(1)

    def coefficients(self) -> Tensor:
        """(mixtures, components, (1 + d)²), of each weighted component's log in `_monomials`."""
        precision, dim = torch.linalg.inv(self.covariances), self.means.shape[-1]
        centring = torch.cat([-self.means[..., None], torch.eye(dim).expand_as(precision)], -1)
        quadratic = -0.5 * (centring.mT @ precision @ centring).flatten(-2)
        scale = 0.5 * (precision / (2 * math.pi)).logdet()
        quadratic[..., 0] += self.weights.log().clamp(min=-1e30) + scale
        return quadratic

    def log_density(self, points: Tensor) -> Tensor:
        """(mixtures, n), at (mixtures, n, d) points, or at (n, d) points that all share."""
        return _log_sum(self.coefficients() @ _monomials(points).mT)


def _maximise(monomials: Tensor, shares: Tensor, floor: float) -> Mixtures:
    """The M step, for (mixtures, components, samples) responsibilities."""
    moments = (shares @ monomials).unflatten(-1, (math.isqrt(monomials.shape[-1]), -1))
    counts = moments[..., 0, 0].clamp(min=1e-9)
    means = moments[..., 0, 1:] / counts[..., None]
    scatter = (
        moments[..., 1:, 1:] / counts[..., None, None] - means[..., None] * means[..., None, :]
    )
    return Mixtures(
        counts / shares.shape[-1], means, scatter + floor**2 * torch.eye(means.shape[-1])
    )


def expectation_maximisation(samples: Tensor, size: int, floor: float) -> tuple[Mixtures, Tensor]:
    """Mixtures of `size` for (mixtures, n, d) samples, and their log likelihoods.

    The components start as equal slices across the samples' longest axis, so no seed is needed.
    """
    centred = samples - samples.mean(1, keepdim=True)
    along = (centred @ torch.linalg.eigh(centred.mT @ centred).eigenvectors[..., -1:])[..., 0]
    slices = along.argsort(dim=1, stable=True).argsort(1) * size // samples.shape[1]
    monomials = _monomials(samples)
    found = _maximise(monomials, functional.one_hot(slices, size).mT.double(), floor)
    likelihood = torch.full((len(samples),), -math.inf).double()
    moving = torch.arange(len(samples))
    for step in range(EM_STEPS, -1, -1):
        terms = found[moving].coefficients() @ monomials.mT
        total = _log_sum(terms)
        gaining = (total.sum(1) - likelihood[moving] > EM_TOLERANCE * total.shape[1]) & (size > 1)
        likelihood[moving] = total.sum(1)
        if not step or not gaining.any():
            break
        moving, monomials = moving[gaining], monomials[gaining]
        better = _maximise(monomials, _exp((terms - total[:, None])[gaining]), floor)
        for name, part in vars(better).items():
            getattr(found, name)[moving] = part
    return found, likelihood


def _shortest_description(samples: Tensor, floor: float) -> Mixtures:
    count, n, dim = samples.shape
    shape = count, MOST_COMPONENTS, dim
    blank = torch.zeros(shape[:2]), torch.zeros(shape), torch.eye(dim).repeat(*shape[:2], 1, 1)
    best, shortest = Mixtures(*(part.double() for part in blank)), torch.full((count,), math.inf)
    each = 1 + dim + dim * (dim + 1) // 2
    # With under two samples for each parameter, a component could sit on a chance clump.
    for size in range(1, min(max(n // (2 * each), 1), MOST_COMPONENTS) + 1):
        found, likelihood = expectation_maximisation(samples, size, floor)
        length = (size * each - 1) / 2 * math.log(n) - likelihood
        shorter = length < shortest
        shortest = torch.minimum(shortest, length)
        for name, part in vars(found).items():
            getattr(best, name)[shorter, :size] = part[shorter]
    return best


def fit_mixtures(samples: Tensor, floor: float) -> Mixtures:
    """For (mixtures, n, d) samples, those of 1 to 5 components with the least description length.

    Args:
        floor: a standard deviation that is added to every component.
    """
    pieces = samples.double().split(max(CHUNK // (16 * samples.shape[1]), 1))
    found = [vars(_shortest_description(piece, floor)).values() for piece in pieces]
    weights, *others = (torch.cat(parts) for parts in zip(*found, strict=True))
    used = int((weights > 0).sum(1).max()) if len(weights) else 1
    return Mixtures(*(part[:, :used].contiguous() for part in (weights, *others)))


def gaussian_divergences(means: Tensor, covariances: Tensor) -> Tensor:
    """(n, n) Bhattacharyya divergences of n Gaussians, in closed form."""
    found, logs = means.new_empty(len(means), len(means)), covariances.logdet()
    own, dim = covariances.movedim(0, -1).contiguous(), means.shape[1]
    for rows in torch.arange(len(means)).split(max(CHUNK // (16 * len(means) + 1), 1)):
        # Gaussian elimination on whole planes: torch's batched solvers are slow on tiny matrices.
        pooled = (own[:, :, rows, None] + own[:, :, None]) / 2
        gaps, total = means.T[:, rows, None] - means.T[:, None], -(logs[rows, None] + logs) / 4
        for axis in range(dim):
            pivot, rest = pooled[axis, axis], slice(axis + 1, None)
            total += gaps[axis] ** 2 / pivot / 8 + pivot.log() / 2
            factors = pooled[rest, axis] / pivot
            gaps[rest] -= factors * gaps[axis]
            pooled[rest, rest] -= factors[:, None] * pooled[axis, rest]
        found[rows] = total
    return found


def _sampled_overlaps(mixtures: Mixtures, rows: Tensor) -> Tensor:
    """(rows, mixtures) of Eq. 3, by importance sampling at one set of points from them all."""
    generator = torch.Generator().manual_seed(0)
    drawn = mixtures.weights.flatten().multinomial(DRAWS, True, generator=generator)
    means, covariances = (x.flatten(0, 1)[drawn] for x in (mixtures.means, mixtures.covariances))
    noise = torch.randn(*means.shape, 1, generator=generator, dtype=means.dtype)
    points = means + (torch.linalg.cholesky(covariances) @ noise)[..., 0]
    roots, step = torch.empty(len(mixtures), DRAWS), CHUNK // DRAWS // MOST_COMPONENTS
    for first in range(0, len(mixtures), step):
        roots[first : first + step] = mixtures[first : first + step].log_density(points)
    roots = roots.sub_(roots.amax(0)).mul_(0.5).clamp_(min=-30).exp_()
    roots /= roots.norm(dim=0)
    roots /= roots.norm(dim=1, keepdim=True)
    return roots[rows] @ roots.clamp_(min=1e-18).T


def divergences(mixtures: Mixtures) -> Tensor:
    """(n, n) Bhattacharyya divergences: exact between Gaussians, and sampled for the others."""
    found = gaussian_divergences(mixtures.means[:, 0], mixtures.covariances[:, 0])
    if len(mixed := (mixtures.sizes > 1).nonzero()[:, 0]):
        sampled = -_sampled_overlaps(mixtures, mixed).clamp_(min=LEAST_OVERLAP).log_().double()
        found[mixed], found[:, mixed] = sampled, sampled.T
    return found.clamp_(0, -math.log(LEAST_OVERLAP)).fill_diagonal_(0)
