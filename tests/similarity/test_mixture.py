import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from sklearn.metrics import mutual_info_score

from cohortreg.similarity.mixture import SMALLEST_DEVIATION, IntensityPrior, class_posterior, pooled
from cohortreg.similarity.mixture_evidence import mixture_evidence
from cohortreg.similarity.parzen import information, parzen
from cohortreg.similarity.samples import Samples


def voxels(seed, contrasts=3, count=600):
    """Values and memberships of three structures, and a fourth that is absent."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=count)
    mixed = rng.normal(0, 0.08, (contrasts, contrasts)) @ rng.normal(size=(contrasts, count))
    values = rng.uniform(0.3, 0.7, (contrasts, 3))[:, labels] + mixed
    return torch.tensor(values), torch.tensor(labels == np.arange(4)[:, None]).double()


@given(st.integers(0, 99), st.integers(2, 6), st.lists(st.integers(0, 600), max_size=5))
def test_pooling_in_any_pieces_gives_numpys_moments(seed, contrasts, cuts):
    values, membership = voxels(seed, contrasts)
    pieces = (x[None].tensor_split(sorted(cuts), dim=2) for x in (values, membership))
    prior = pooled(zip(*pieces, strict=True))
    assert prior.counts.tolist() == membership.sum(1).tolist()
    for structure in range(3):
        own = values[:, membership[structure] > 0].numpy()
        np.testing.assert_allclose(prior.means[structure], own.mean(1))
        np.testing.assert_allclose(prior.covariances[structure], np.cov(own, ddof=0), atol=1e-12)


@given(st.integers(0, 99), st.integers(2, 6))
def test_the_posterior_is_bayes_rule_over_scipys_densities(seed, contrasts):
    values, membership = voxels(seed, contrasts)
    prior, shares = IntensityPrior.of(values, membership), np.array([0.7, 0.0, 0.3, 0.0])
    floor = SMALLEST_DEVIATION**2 * np.eye(contrasts)
    densities = np.array(
        [
            multivariate_normal(mean, covariance + floor).pdf(values.T)
            for mean, covariance in zip(prior.means.numpy(), prior.covariances.numpy(), strict=True)
        ]
    )
    _, log_densities = prior.standardised(values)
    np.testing.assert_allclose(log_densities.exp(), densities, rtol=1e-6, atol=1e-200)
    posterior = class_posterior(log_densities, torch.tensor(shares)).exp()
    joint = densities * shares[:, None]
    np.testing.assert_allclose(posterior, joint / joint.sum(0), atol=1e-8)


def test_the_solvers_evidence_is_the_gradient_of_the_cross_entropy():
    values, membership = (x.float() for x in voxels(1))
    slopes = torch.tensor(np.random.default_rng(0).normal(size=(20, 2, 2, 30))).float()
    by_patch = values.view(3, 20, 30).transpose(0, 1)
    samples = Samples(by_patch, slopes, torch.ones_like(by_patch))
    found = mixture_evidence(samples, membership[:3].view(3, 20, 30), 0.3)

    prior, shifts = IntensityPrior.of(values, membership), torch.zeros(20, 2, 2, requires_grad=True)
    moved = torch.cat([by_patch[:, :1], by_patch[:, 1:] + (slopes * shifts[..., None]).sum(2)], 1)
    _, log_densities = prior.standardised(moved.transpose(0, 1).flatten(1))
    (-(class_posterior(log_densities, prior.counts.float()) * membership).sum()).backward()
    expected = 0.3 * shifts.grad.flatten(1)
    np.testing.assert_allclose(found.gradient, expected, rtol=1e-3, atol=1e-3)
    assert torch.linalg.eigvalsh(found.curvature).min() > -1e-3


def test_mutual_information_of_well_separated_values_is_scikit_learns():
    rng = np.random.default_rng(0)
    first = rng.integers(4, size=3000)
    second = np.where(rng.random(3000) < 0.7, (first * 3) % 4, rng.integers(4, size=3000))
    bins = [parzen(torch.tensor(x / 3), 32) for x in (first, second)]
    np.testing.assert_allclose(bins[0].sum(1), 1)
    assert information(*bins) == pytest.approx(mutual_info_score(first, second), abs=1e-4)
