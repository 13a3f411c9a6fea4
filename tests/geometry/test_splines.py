import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from phantoms import GEOMETRIES, centred_affine, rigid
from scipy import ndimage

from cohortreg.geometry import bspline
from cohortreg.geometry.grid import Grid, homogeneous, map_points
from cohortreg.geometry.image import Image
from cohortreg.geometry.inverse import invert, invert_points
from cohortreg.geometry.jacobian import jacobian
from cohortreg.geometry.sampling import grid_points, interpolate
from cohortreg.geometry.separable import blur
from cohortreg.geometry.transforms import Dense, Linear, Spline
from cohortreg.solvers.folds import unfold

seeds = st.integers(0, 10_000)
dims = st.sampled_from([2, 3])


def grid_of(name):
    shape, axes = GEOMETRIES[name]
    return Grid(shape, centred_affine(shape, axes))


def random_tensor(seed, *shape):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape, dtype=np.float32))


def random_spline(grid, seed, amplitude):
    lattice = grid.covering(20.0, margin=2)
    coefficients = amplitude * random_tensor(seed, 3, *lattice.shape)
    return Spline(lattice, coefficients, rigid((12, -20, 7), (9, 4, -6)))


@given(seeds, dims)
def test_interpolation_matches_scipy_inside_and_past_the_edges(seed, dim):
    values = random_tensor(seed, 1, *(5, 7, 4)[:dim])
    where = 2.5 + 3 * random_tensor(seed + 1, dim, 101)
    padded = np.pad(values[0].numpy(), 20, mode="edge")
    for ours, order in ((interpolate, 1), (bspline.evaluate_at, 3)):
        expected = ndimage.map_coordinates(padded, where.numpy() + 20, order=order, prefilter=False)
        np.testing.assert_allclose(ours(values, where)[0], expected, atol=2e-5)


@pytest.mark.parametrize("shape", [(20, 30), (70, 65, 90)])
def test_blur_matches_scipy_away_from_the_edges(shape):
    values, sigmas = random_tensor(0, *shape), [1.0, 2.0, 1.5][: len(shape)]
    inner = (slice(8, -8),) * len(shape)
    expected = ndimage.gaussian_filter(values.numpy(), sigmas)
    np.testing.assert_allclose(blur(values, sigmas)[inner], expected[inner], atol=5e-4)


def test_shrinking_keeps_positions():
    grid = grid_of("oblique")
    small = grid.resized((25, 20, 12))
    shrunk = blur(grid_points(grid), [1.3, 1.4, 1.0], small.shape)
    inner = (slice(None), *[slice(2, -2)] * 3)
    np.testing.assert_allclose(shrunk[inner], grid_points(small)[inner], atol=0.01)


@pytest.mark.parametrize("name", GEOMETRIES)
def test_canonical_order_keeps_every_voxel_in_place(name):
    grid = grid_of(name)
    height = Image(grid_points(grid)[2].numpy(), grid).canonical()
    np.testing.assert_allclose(height.values, grid_points(height.grid)[2], atol=1e-4)
    assert (np.diag(height.grid.direction[::-1]) > 0.8).all()


@pytest.mark.parametrize("name", GEOMETRIES)
def test_a_spline_is_the_same_on_grids_and_at_points(name):
    grid, spline = grid_of(name), random_spline(grid_of("RAS"), 1, 3)
    points = grid_points(grid)
    np.testing.assert_allclose(spline.displacement(grid), spline(points) - points, atol=2e-4)


@pytest.mark.parametrize("name", GEOMETRIES)
def test_ten_percent_scaling_has_a_jacobian_of_1_331(name):
    grid = grid_of(name)
    field = Linear(homogeneous(1.1 * np.eye(3))).displacement(grid)
    np.testing.assert_allclose(jacobian(field, grid), 1.331, atol=1e-4)


@given(seeds, st.sampled_from([3, 30]))
def test_unfolded_splines_do_not_fold_and_can_be_inverted(seed, amplitude):
    grid = grid_of("oblique")
    wild = random_spline(grid, seed, amplitude)
    if amplitude == 30:
        assert jacobian(wild.displacement(grid), grid).min() < 0
    spline = Spline(wild.lattice, unfold(wild.coefficients, wild.lattice, grid), wild.linear)
    assert jacobian(spline.displacement(grid), grid).min() > 0.1
    points = 25 * random_tensor(seed, 3, 200)
    returned = invert_points(spline, spline(points), 1e-3)
    assert (returned - points).norm(dim=0).max() < 0.05


@pytest.mark.parametrize("dense", [False, True])
def test_the_inverse_field_returns_points_within_a_tenth_of_a_voxel(dense):
    reference, moving = grid_of("LAS"), grid_of("oblique")
    forward = random_spline(reference, 2, 4)
    if dense:
        forward = Dense(reference, forward.displacement(reference), forward.linear)
    points = 10 * random_tensor(0, 3, 500).clamp(-2.5, 2.5)
    returned = invert(forward, moving)(forward(points))
    assert (returned - points).norm(dim=0).max() < 0.15


def test_a_dense_field_continues_linearly_past_its_grid():
    grid, matrix = grid_of("permuted"), rigid((10, 20, 5), (30, 0, 4))
    dense = Dense(grid, Linear(matrix).displacement(grid), matrix)
    far = 200 * random_tensor(0, 3, 20)
    np.testing.assert_allclose(dense(far).T, map_points(matrix, far.T), atol=1e-3)


@pytest.mark.parametrize("start", [(0, 0, 0), (2, 1, 3), (2.5, 1, 3), (-1, 0, 0), (4, 4, 6)])
@pytest.mark.parametrize("backward", [False, True])
def test_a_block_of_a_dense_field_is_what_its_points_give(start, backward):
    grid = Grid((7, 8, 9), rigid((10, 20, 30), (1, 2, 3)) @ np.diag([1, 2, 3, 1]))
    vectors = torch.randn(3, *grid.shape, generator=torch.Generator().manual_seed(0))
    dense, block = Dense(grid, vectors, np.eye(4)), grid.subgrid(start, 1, (4, 4, 4))
    block = block.reversed() if backward else block
    points = grid_points(block)
    torch.testing.assert_close(dense.displacement(block), dense(points) - points, atol=1e-4, rtol=0)
