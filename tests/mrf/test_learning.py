import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.optimize import LinearConstraint, milp
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from cohortreg.data import bone
from cohortreg.evaluation.boundary import boundary_distance
from cohortreg.mrf.clustering import BLOCK, _two_smallest, cluster
from cohortreg.mrf.densities import Mixtures, divergences, fit_mixtures
from cohortreg.mrf.graph_prior import GraphPrior, graph_of
from cohortreg.mrf.prior import DeformationPrior
from cohortreg.solvers.discrete import unit_moves


def blobs(count, rng, each=150):
    centres = 9 * np.array([[0, 0], [1, 0], [0, 1], [1.2, 1.1], [2.4, 0.3]])[:count]
    return np.concatenate([c + rng.normal(size=(each, 2)) * [1, 0.6] for c in centres])


def density(mixtures, number, points):
    parts = zip(*(x[number].numpy() for x in vars(mixtures).values()), strict=True)
    return sum(w * stats.multivariate_normal(m, c).pdf(points) for w, m, c in parts)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_mdl_finds_the_components_and_em_scikit_learns_likelihood(count):
    samples = blobs(count, np.random.default_rng(count))
    found = fit_mixtures(torch.tensor(samples)[None], 0.01)
    theirs = GaussianMixture(count, reg_covar=1e-4, n_init=3, random_state=0).fit(samples)
    ours = found.log_density(torch.tensor(samples))[0].numpy()
    assert found.sizes == count and ours.mean() == pytest.approx(theirs.score(samples), abs=0.01)
    np.testing.assert_allclose(ours, np.log(density(found, 0, samples)), atol=1e-6)


def test_divergences_are_the_integral_of_equation_3():
    rng = np.random.default_rng(0)
    weights = torch.tensor([[1, 0], [1, 0], [0.3, 0.7], [0.5, 0.5]]).double()
    roots = torch.tensor(np.eye(2) + rng.normal(0, 0.3, (4, 2, 2, 2)))
    mixtures = Mixtures(weights, torch.tensor(rng.normal(0, 1.5, (4, 2, 2))), roots @ roots.mT)
    points = np.mgrid[-12:12:0.05, -12:12:0.05].reshape(2, -1).T
    roots = np.sqrt([density(mixtures, n, points) for n in range(4)])
    expected, found = -np.log(roots @ roots.T * 0.05**2), divergences(mixtures).numpy()
    assert found[0, 1] == pytest.approx(expected[0, 1], rel=1e-4)
    np.testing.assert_allclose(found, expected, atol=0.01, rtol=0.05)


@pytest.mark.parametrize("length", [2, BLOCK - 1, BLOCK, BLOCK + 1, 5 * BLOCK + 3])
def test_the_two_smallest_are_found_across_blocks_and_ties(length):
    for row in np.random.default_rng(length).integers(0, length, (50, length)).astype(float):
        assert _two_smallest(row) == tuple(np.sort(row)[:2])


def cheapest_clustering(distances, penalty):
    n = len(distances)
    assigned = LinearConstraint(sparse.kron(sparse.eye(n), np.ones((1, n))), 1, 1)
    opened = sparse.eye(n * n) - sparse.eye(n * n).tocsr()[np.tile(np.arange(n) * (n + 1), n)]
    costs = (distances + penalty * np.eye(n)).ravel()
    return milp(costs, constraints=[assigned, LinearConstraint(opened, ub=0)], integrality=1).fun


@given(st.integers(0, 999), st.sampled_from([0.3, 1, 3]))
def test_clustering_is_near_the_exact_optimum(seed, factor):
    points = np.random.default_rng(seed).random((20, 2))
    distances = cdist(points, points)
    centre_of = cluster(distances, penalty := factor * np.median(distances))
    cost = distances[np.arange(20), centre_of].sum() + penalty * len(set(centre_of))
    assert cost <= 1.05 * cheapest_clustering(distances, penalty)


@pytest.mark.parametrize("seed", range(3))
def test_the_nine_clusters_are_found_without_their_number(seed):
    rng = np.random.default_rng(seed)
    fields = torch.stack([bone.random_deformation(rng).coefficients for _ in range(400)])
    prior = GraphPrior.learn(fields.flatten(2).permute(2, 0, 1), bone.SPACING, 1.0)
    assert adjusted_rand_score(bone.true_clusters().ravel(), prior.centre_of) == 1
    assert len(graph_of(prior.centre_of)) == 221 - 9 + 36


@pytest.mark.parametrize("as_vectors", [False, True])
def test_the_tables_are_equations_12_and_13(as_vectors):
    rng = np.random.default_rng(0)
    fields = rng.normal(size=(8, 60, 2)) + 6 * (np.arange(8) // 4)[:, None, None]
    prior, present, moves = (
        GraphPrior.learn(torch.tensor(fields), 8, 1),
        fields[:, 0],
        unit_moves(2),
    )
    _, edges, tables = prior.costs(present, moves, as_vectors)
    for edge, (p, q) in enumerate(edges):
        apart = present[p] + moves[3] - present[q] - moves[20]
        known = (
            (prior.vectors, edge, apart) if as_vectors else (prior.norms, edge, np.hypot(*apart))
        )
        assert tables[edge, 3, 20] == pytest.approx(-np.log(density(*known)), rel=1e-4)


@pytest.mark.parametrize("scale", [0, 1e-8, 1, 1e3])
@pytest.mark.parametrize("repeated", [False, True])
def test_few_still_or_identical_fields_give_finite_costs(scale, repeated):
    fields = scale * torch.randn(
        3, 2, *bone.LATTICE.shape, generator=torch.Generator().manual_seed(0)
    )
    fields[:, :, :5] = 0
    prior = DeformationPrior.learn([fields[[0, 0, 0]] if repeated else fields], [bone.LATTICE], 1.0)
    assert all(np.isfinite(values).all() for values in prior.arrays().values())
    unary, _, tables = prior.graphs[0].costs(np.zeros((221, 2)), unit_moves(2), True)
    assert np.isfinite(unary).all() and np.isfinite(tables).all()


def test_the_boundary_distance_of_two_circles_is_the_gap_between_them():
    radius = np.hypot(*(np.indices((60, 60)) - 29.3))
    assert boundary_distance(radius - 20, radius - 20.3) == pytest.approx(0.3, abs=0.005)
