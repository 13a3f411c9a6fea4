import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from learners import LEARNERS, awkward_batch, cohort_of, feed_for
from scipy.ndimage import map_coordinates
from sklearn.metrics import log_loss

from cohortreg.config.learning import Training
from cohortreg.geometry.bending import bending_energy
from cohortreg.geometry.sampling import warp
from cohortreg.networks import gmm_coregnet, tiles
from cohortreg.networks.batch import Cutter, Example
from cohortreg.networks.catalogue import make_network
from cohortreg.networks.optimisers import Muon
from cohortreg.networks.training import undertrained
from cohortreg.networks.unet import Convolution
from cohortreg.networks.x_coreg import common_posterior
from cohortreg.similarity.mixture import pooled

SHAPES = st.lists(st.integers(2, 7), min_size=2, max_size=3)


@given(SHAPES, st.integers(0, 99))
def test_warping_is_scipys_linear_interpolation(shape, seed):
    rng = np.random.default_rng(seed)
    image, field = rng.random(shape, "f4"), rng.normal(0, 2, (len(shape), *shape)).astype("f4")
    expected = map_coordinates(image, np.indices(shape) + field, order=1, mode="nearest")
    found = warp(torch.tensor(image)[None, None], torch.tensor(field)[None])
    np.testing.assert_allclose(found[0, 0], expected, atol=1e-5)


@pytest.mark.parametrize("spacing", [(1, 1), (2, 0.5)])
def test_bending_has_its_closed_form_at_any_spacing(spacing):
    x, y = np.indices((9, 12)) * np.array(spacing)[:, None, None]
    field = torch.tensor(0.1 * x**2 + 0.3 * x * y + 4 * y - 2)[None]
    assert bending_energy(field, spacing) == pytest.approx(0.2**2 + 2 * 0.3**2)


@given(SHAPES, st.integers(0, 99))
def test_the_papers_losses_match_their_plain_definitions(shape, seed):
    rng = np.random.default_rng(seed)
    labels, values = rng.integers(3, size=shape), rng.random((2, np.prod(shape)))
    hard = torch.tensor(np.eye(4)[labels]).movedim(-1, 0)[None]
    posterior = rng.dirichlet(np.ones(4), labels.size)

    found = gmm_coregnet.cross_entropy(torch.tensor(posterior.T).log()[None], hard.flatten(2))
    assert found == pytest.approx(log_loss(labels.ravel(), posterior, labels=range(4)))
    variances = [values[:, labels.ravel() == k].var(1).sum() for k in np.unique(labels)]
    found = gmm_coregnet.dispersion(torch.tensor(values)[None], hard.flatten(2))
    assert found == pytest.approx(sum(variances))
    unlike = np.concatenate([np.diff(labels, axis=a).ravel() != 0 for a in range(len(shape))])
    assert gmm_coregnet.label_roughness(hard, hard.sum(1, True)) == pytest.approx(unlike.mean())


def test_x_coregs_common_class_follows_the_intensities_over_a_noisy_guess():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=900)
    guess = np.where(rng.random(900) < 0.6, truth, rng.integers(3, size=900))
    # No contrast tells all three classes apart.
    bins = torch.tensor(np.eye(2)[np.array([truth == 0, truth == 2], int)])[None]
    found = common_posterior(bins, torch.tensor(np.eye(3)[guess])[None])
    assert (found[0].argmax(1).numpy() == truth).all()


def test_the_backbone_has_voxelmorphs_layers():
    network = make_network("gmm-coregnet", cohort_of(3, 4), Training())
    widths = [tuple(p.shape[1::-1]) for p in network.parameters() if p.ndim == 5]
    decoder = [(32, 32), (64, 32), (64, 32), (48, 32), (32, 32), (36, 16), (16, 16), (16, 9)]
    assert widths == [*decoder, (4, 16), (16, 32), (32, 32), (32, 32)]
    assert network(torch.rand(1, 4, 16, 16, 16)).abs().max() < 0.01


def test_the_fast_convolution_is_torchs():
    layer, values = Convolution(3, 4, 5, stride=2), torch.rand(1, 4, 6, 8, 8)
    expected = torch.nn.functional.conv3d(values, layer.weight, layer.bias, 2, 1)
    torch.testing.assert_close(layer(values), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("method", LEARNERS)
@pytest.mark.parametrize(("dim", "contrasts", "precision"), [(2, 5, "bfloat16"), (3, 2, "auto")])
def test_every_parameter_gets_a_finite_gradient(method, dim, contrasts, precision):
    feed = feed_for(method, dim, contrasts, precision=precision)
    for turn, _ in enumerate(feed.network.turns()):
        sum(feed.network.losses(feed.for_step(0), turn).values()).backward()
    assert all(p.grad.isfinite().all() for p in feed.network.parameters())
    trained = getattr(feed.network, "decoder", feed.network)
    assert all(p.grad.any() for p in trained.parameters() if p.ndim > 2)


def test_a_refresh_keeps_a_component_that_its_patches_missed():
    cohort = cohort_of(2, 2)
    network, batch = make_network("gmm-coregnet", cohort, Training()), awkward_batch(cohort)
    network.start_from(pooled([(torch.full((1, 2, 400), 0.9), torch.eye(4).repeat(1, 100)[None])]))
    with torch.no_grad():
        network.refresh([batch])
    assert network.means[:, 0].tolist() == pytest.approx([0, 0.5, 0.9, 0.9], abs=0.1)


def test_a_refresh_changes_the_training_loss_and_not_the_validation_loss():
    cohort = cohort_of(2, 2)
    network, batch = make_network("gmm-coregnet", cohort, Training()), awkward_batch(cohort)
    network.start_from(pooled([(1 - batch.images, batch.membership)]))

    @torch.no_grad()
    def losses():
        return [float(network.train(mode).losses(batch)["similarity"]) for mode in (True, False)]

    before = losses()
    with torch.no_grad():
        network.refresh([batch])
    assert losses()[0] < 0.5 * before[0] and losses()[1] == before[1]


def test_jitter_shifts_each_moving_scan_by_whole_voxels_and_nothing_else():
    cohort, images = cohort_of(2, 3), np.zeros((3, 16, 16), "f4")
    images[:, 8, 8] = 1
    example = Example(images, images[0].astype("i2"), [0, 1], [255, 1], np.array([[8, 8]]))
    cutter = Cutter(cohort, (16, 16), torch.device("cpu"))
    batch = cutter.batch([example] * 40, np.random.default_rng(0), jitter=2)
    places = (batch.images > 0.99).nonzero()[:, 2:].view(40, 3, 2) - 8
    assert not places[:, 0].any() and batch.membership[:, 1, 8, 8].all()
    assert places[:, 1:].unique().tolist() == [-2, -1, 0, 1, 2]
    assert (places[:, 1] != places[:, 2]).any()


@given(st.lists(st.integers(8, 100), min_size=2, max_size=2))
def test_tiles_have_the_training_size_and_put_each_answer_in_its_place(shape):
    network, images = make_network("voxelmorph", cohort_of(2, 3), Training()), torch.rand(3, *shape)

    def echo(tile):
        assert tile.shape == (1, 3, 32, 32)
        return torch.stack([tile[:, 1:], -tile[:, 1:]], dim=2)

    network.forward = echo
    found = tiles.predict(network, images)
    torch.testing.assert_close(found, torch.stack([images[1:], -images[1:]], dim=1))


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs torch 2.9")
def test_muon_takes_the_steps_of_torchs_own():
    ours, theirs = (torch.nn.Parameter(torch.zeros(8, 36)) for _ in range(2))
    own = Muon([ours])
    own.param_groups[0]["lr"] = 0.1
    other = torch.optim.Muon([theirs], 0.1, weight_decay=0, adjust_lr_fn="match_rms_adamw")
    for seed in range(4):
        ours.grad = torch.randn(8, 36, generator=torch.Generator().manual_seed(seed))
        theirs.grad = ours.grad.clone()
        own.step(), other.step()
    assert (ours - theirs).norm() < 0.05 * theirs.norm()


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        (np.exp(-np.arange(30) / 3), False),
        (-np.arange(30.0), True),
        (np.ones(30), True),
        ([99, *-np.arange(29.0) / 30], True),
    ],
)
def test_a_falling_or_never_moving_loss_is_undertrained(losses, expected):
    assert undertrained([{"validation": loss} for loss in losses]) == expected
