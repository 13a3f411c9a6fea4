import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import maximum_flow

from cohortreg.geometry.grid import Grid
from cohortreg.mrf.fastpd import fastpd
from cohortreg.mrf.graph_prior import graph_of
from cohortreg.mrf.maxflow import adjacency, max_flow
from cohortreg.mrf.problem import Problem
from cohortreg.solvers.discrete import grid_edges, smoothness, unit_moves

SEEDS = st.integers(0, 9999)


def random_edges(nodes, share, rng):
    pairs = np.reshape([*itertools.combinations(range(nodes), 2)], (-1, 2))
    return rng.permuted(pairs[rng.random(len(pairs)) < share], axis=1)


def with_tables(rng, nodes, edges, tables):
    return Problem(rng.random((nodes, tables.shape[1])), edges, tables, np.arange(len(edges)))


def least_energy(problem):
    nodes, labels = problem.unary.shape
    return min(problem.energy(np.array(x)) for x in itertools.product(range(labels), repeat=nodes))


@given(SEEDS, st.integers(2, 40))
def test_the_flow_and_the_cut_are_scipys(seed, nodes):
    rng = np.random.default_rng(seed)
    edges, excess = random_edges(nodes, 0.2, rng), rng.integers(-9, 10, nodes)
    capacity, matrix = rng.integers(0, 6, (len(edges), 2)), np.zeros((nodes + 2,) * 2, np.int32)
    matrix[*edges.T], matrix[*edges.T[::-1]] = capacity.T
    matrix[-2, :-2], matrix[:-2, -1] = excess.clip(0), (-excess).clip(0)
    expected, left = maximum_flow(csr_matrix(matrix), nodes, nodes + 1).flow_value, excess * 1.0
    side = np.r_[max_flow(adjacency(nodes, edges), capacity.ravel() * 1.0, left), True, False]
    assert excess.clip(0).sum() - left.clip(0).sum() == matrix[side][:, ~side].sum() == expected


@given(SEEDS)
def test_two_labels_under_submodular_tables_are_solved_exactly(seed):
    rng = np.random.default_rng(seed)
    edges = random_edges(8, 0.4, rng)
    tables = rng.normal(0, 0.5, (len(edges), 2, 2))
    tables[:, 0, 1] = tables.trace(0, 1, 2) - tables[:, 1, 0] + rng.random(len(edges))
    problem = with_tables(rng, 8, edges, tables)
    assert problem.energy(problem.solve(eliminate=False)) == pytest.approx(least_energy(problem))


@given(SEEDS)
def test_under_a_metric_no_expansion_move_is_left(seed):
    rng = np.random.default_rng(seed)
    edges, places = random_edges(6, 0.6, rng), rng.random(4)
    tables = rng.random((len(edges), 1, 1)) * np.abs(places[:, None] - places)
    problem = with_tables(rng, 6, edges, tables)
    labels = problem.solve(eliminate=False)
    for new, chosen in itertools.product(range(4), itertools.product((0, 1), repeat=6)):
        assert problem.energy(np.where(chosen, new, labels)) > problem.energy(labels) - 1e-9


def test_any_tables_never_raise_the_energy_and_end_near_the_least():
    gained = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        edges, start = random_edges(6, 0.5, rng), rng.integers(3, size=6)
        problem = with_tables(rng, 6, edges, rng.normal(0, 0.4, (len(edges), 3, 3)))
        before, after = map(problem.energy, (start, fastpd(*vars(problem).values(), start)))
        assert after <= before
        gained.append([before - after, before - least_energy(problem)])
    found, possible = np.sum(gained, axis=0)
    assert found > 0.8 * possible


@given(SEEDS)
def test_elimination_is_exact_for_any_tables_on_one_cluster(seed):
    rng = np.random.default_rng(seed)
    edges = graph_of(np.full(6, rng.integers(6)))
    problem = with_tables(rng, 6, edges, rng.normal(size=(5, 3, 3)))
    assert problem.energy(problem.solve()) == pytest.approx(least_energy(problem))


@given(SEEDS)
def test_elimination_keeps_the_least_energy_of_several_clusters(seed):
    rng = np.random.default_rng(seed)
    edges = graph_of(np.array([1, 1, 4, 1, 4, 7, 4, 7, 7]))
    tables = rng.random((len(edges), 1, 1)) * (1 - np.eye(2))
    tables[:6] = rng.normal(size=(6, 2, 2))
    problem = with_tables(rng, 9, edges, tables)
    assert problem.energy(problem.solve()) == pytest.approx(least_energy(problem))


@pytest.mark.parametrize(("shape", "labels"), [((4, 3), 25), ((2, 3, 2), 43)])
def test_the_shared_table_gives_equation_11(shape, labels):
    rng, dim = np.random.default_rng(0), len(shape)
    lattice, moves = Grid(shape, np.diag([2.0] * dim + [1])), unit_moves(dim)
    present, chosen = rng.normal(size=(lattice.size, dim)), rng.integers(labels, size=lattice.size)
    problem = Problem(*smoothness(lattice, present, moves), np.zeros(len(grid_edges(shape)), int))
    field = (present + moves[chosen]).reshape(*shape, dim) / 2
    expected = sum(np.square(np.diff(field, axis=axis)).sum() for axis in range(dim))
    assert len(moves) == labels and problem.energy(chosen) == pytest.approx(expected)
