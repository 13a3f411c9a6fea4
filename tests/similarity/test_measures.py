import numpy as np
import pytest
import torch
from sklearn.metrics import mutual_info_score

from cohortreg.similarity.edges import edge_agreement
from cohortreg.similarity.local_gaussian import NOISE_FLOOR, local_gaussian
from cohortreg.similarity.mutual_information import log_ratio, mutual_information
from cohortreg.similarity.samples import Samples


def related_samples(shift=0.0, patches=400):
    """Two contrasts of one 1D wave; the second is sampled `shift` too far along."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 60, (patches, 1)) + np.linspace(0, 4, 25)
    wave = np.sin(x + shift)
    values = np.stack([0.5 + 0.4 * np.sin(x), 0.5 - 0.3 * wave], 1) + rng.normal(
        0, 0.01, (patches, 2, 25)
    )
    slopes = np.stack([-0.3 * np.cos(x + shift), 0 * x], 1)[:, None]
    values, slopes = torch.tensor(values).float(), torch.tensor(slopes).float()
    return Samples(values, slopes, torch.ones_like(values))


def test_log_ratio_gives_scikit_learns_mutual_information():
    counts = np.random.default_rng(0).integers(1, 30, (8, 8)) + 200 * np.eye(8, dtype=int)
    joint = torch.tensor(counts / counts.sum())[None]
    expected = mutual_info_score(None, None, contingency=counts)
    assert float((joint * log_ratio(joint)).sum()) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("measure", [local_gaussian, mutual_information])
@pytest.mark.parametrize("shift", [-0.05, 0.05])
def test_a_newton_step_undoes_most_of_a_shift(measure, shift):
    evidence = measure(related_samples(shift))
    step = -evidence.gradient[:, 0].sum() / evidence.curvature[:, 0, 0].sum()
    assert 0.4 < step / -shift < 1.6


def test_the_local_gradient_is_that_of_the_total_correlation():
    generator = torch.Generator().manual_seed(0)
    common = torch.rand(5, 1, 30, generator=generator)
    values = 0.8 * common + 0.1 * torch.rand(5, 3, 30, generator=generator)
    slopes = torch.randn(5, 2, 3, 30, generator=generator)
    shifts = torch.zeros(5, 2, 3, 1, dtype=torch.float64, requires_grad=True)
    reference, cost = values[:, :1].double(), 0
    squared = (reference - reference.mean(2, keepdim=True)) ** 2
    squared = squared / (squared.mean(2, keepdim=True).sqrt() + 0.02)
    for patch in torch.cat([squared, reference, values[:, 1:] + (slopes * shifts).sum(2)], 1):
        covariance = torch.cov(patch, correction=0) + NOISE_FLOOR**2 * torch.eye(4)
        cost = cost + 30 / 2 * (covariance.logdet() - covariance.diagonal().log().sum())
    cost.backward()
    evidence = local_gaussian(Samples(values, slopes, torch.ones_like(values)))
    np.testing.assert_allclose(evidence.gradient, shifts.grad.flatten(1), rtol=0.01, atol=0.5)
    assert torch.linalg.eigvalsh(evidence.curvature).min() > 0


def test_a_scan_that_is_absent_from_a_patch_neither_pulls_nor_disturbs():
    pair = related_samples(0.05, patches=20)
    junk = torch.rand(20, 1, 25, generator=torch.Generator().manual_seed(0))
    trio = Samples(
        torch.cat([pair.values, junk], 1),
        pair.slopes.repeat(1, 2, 1, 1),
        torch.cat([pair.weights, 0 * junk], 1),
    )
    gradient = local_gaussian(trio).gradient
    np.testing.assert_allclose(gradient[:, :2], local_gaussian(pair).gradient, rtol=0.01, atol=0.1)
    assert gradient[:, 2:].abs().max() < 0.01


def test_edge_agreement_ignores_polarity_and_is_zero_by_chance():
    first, second = torch.randn(2, 3, 20_000, generator=torch.Generator().manual_seed(0))
    weights = torch.ones(20_000)
    assert edge_agreement(first, -7 * first, weights) == pytest.approx(1, abs=1e-4)
    assert edge_agreement(first, second, weights) == pytest.approx(0, abs=0.02)
