import numpy as np
import pytest
import torch
from phantoms import COARSE, COARSE_FLAT, error_mm, moved_by, rigid, scan, write_cohort
from scipy.ndimage import gaussian_filter

import cohortreg
from cohortreg.cohort import Cohort
from cohortreg.data.misalign import random_ffd
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.jacobian import jacobian
from cohortreg.geometry.sampling import warp
from cohortreg.networks import lessons, pyramid
from cohortreg.networks.batch import Answer, Example

PLANE = (48, 48), np.diag([2.1, 2.1, 1.0])
SHOWS = {
    name: moved_by(rigid(shift=(2 * sign, -1, 0)), bend_mm=2, phase=sign, flat=True)
    for name, sign in (("T2", 1), ("PD", -1))
}


@pytest.mark.parametrize("small", [0, 99])
def test_the_smooth_solution_and_its_gradient_are_those_of_a_direct_solve(monkeypatch, small):
    monkeypatch.setattr(pyramid, "SMALL_BASIS", small)
    monkeypatch.setattr(pyramid, "SOLVER_STEPS", 60)
    torch.manual_seed(0)
    basis, modes = (
        [torch.randn(4, 2).double(), torch.randn(3, 2).double()],
        torch.randn(1, 2, 2, 2).double(),
    )
    pull, roots, logs = (
        torch.randn(*s).double().requires_grad_() for s in ((1, 2, 12), (12, 2, 2), (2, 2))
    )
    blocks, whole = roots @ roots.mT, torch.kron(*basis)
    ours = pyramid.smooth_solution(pull, blocks.movedim(0, -1)[None], modes, logs.exp(), basis)
    prior = logs.exp().flatten().repeat(2)
    hessian = torch.einsum("nab,ni,nj->aibj", blocks, whole, whole).reshape(8, 8) + prior.diag()
    direct = -torch.linalg.solve(hessian, (pull[0] @ whole).flatten() + prior * modes.flatten())
    torch.testing.assert_close(ours.flatten(), direct)
    gradients = [
        torch.autograd.grad(x.sin().sum(), (pull, roots, logs), retain_graph=True)
        for x in (ours, direct)
    ]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("dim", [2, 3])
def test_a_lessons_target_aligns_its_images(dim, monkeypatch):
    monkeypatch.setattr(lessons, "NOISE", 0)
    monkeypatch.setattr(lessons, "BIAS", 0)
    rng, shape, ones = np.random.default_rng(0), (32,) * dim, [1.0] * 2
    image = gaussian_filter(rng.normal(size=(40,) * dim), 3, mode="wrap")
    image, shift = 0.5 + 0.1 * image / image.std(), np.array([2, -1, 1][:dim])
    images = np.stack([image, np.roll(image, shift, range(dim))])
    answer = Answer(np.ones((1, dim, *[12] * dim)) * shift.reshape(-1, *[1] * dim), 1.5, 24)
    example = Example(images, np.zeros(image.shape, "i2"), [0], [1], np.full((1, dim), 20), answer)
    cohort = Cohort(["A", "B"], [1.0] * dim, [40] * dim, ones, ones, ones, [0])
    lesson = lessons.LessonCutter(cohort, shape, torch.device("cpu")).batch(
        [example] * 8, rng, True
    )
    mode = "trilinear" if dim == 3 else "bilinear"
    fields = torch.nn.functional.interpolate(lesson.target[:, 0], shape, mode=mode)
    inner = (..., *[slice(9, -9)] * dim)
    moved = lesson.images[:, 1:], warp(lesson.images[:, 1:], fields)
    before, after = ((x - lesson.images[:, :1])[inner].abs().mean() for x in moved)
    assert after < 0.1 * before


def test_an_answer_is_described_by_the_spline_that_made_it():
    nodes = Grid((150, 150), np.diag([4.0, 4.0, 1]))
    field = random_ffd(nodes, 30, 3, np.random.default_rng(0)).displacement(nodes).numpy()
    answer = lessons.describe(field[None], np.ones(nodes.shape, bool))
    assert answer.spacing == pytest.approx(30, rel=0.1)
    assert answer.size == pytest.approx(3**0.5 * 151 / 315, rel=0.1)


@pytest.fixture(scope="module")
def network(register, tmp_path_factory):
    """Trained without labels, on a cohort in which one subject lacks a contrast."""
    sheet = write_cohort(tmp_path_factory.mktemp("cohort"), 9, PLANE, ("T1", "T2", "PD"))
    rows = [line.rsplit(",", 1)[0] for line in sheet.read_text().splitlines()]
    sheet.write_text("\n".join(rows).replace("s3/PD.nii", ""))
    file, options = sheet.parent / "model.npz", {"method": "pyramid-net", "linear": "none"}
    model = cohortreg.fit(sheet, file, threads=1, epochs=1, taught_subjects=5, **options)
    assert model.provenance["subjects"] == {"training": 5, "validation": 1}
    assert len(model.provenance["sha256"]) == 6 * 3, "no other subject is read"
    return lambda *scans, **own: register(*scans, model=file, **options | own)


def unseen(names, geometry=PLANE):
    moving = {name: scan(name, geometry, SHOWS[name], anatomy=99) for name in names}
    return scan("T1", geometry, anatomy=99), moving


@pytest.mark.parametrize("names", [["PD", "T2"], ["PD"]])
def test_it_aligns_unseen_anatomy_with_or_without_every_contrast(network, names):
    result = network(*unseen(names))
    assert all(error_mm(result, SHOWS[name], name) < 1.5 for name in names)  # of 3


def test_polishing_lowers_the_error(network):
    scans = unseen(["T2"], ((100, 116), np.diag([-1.0, 1.0, 1.0])))
    plain, polished = (network(*scans, pyramid_net={"polish": n}) for n in (0, 4))
    assert error_mm(polished, SHOWS["T2"]) < 0.6 * error_mm(plain, SHOWS["T2"])


def test_scans_that_only_a_fold_could_match_do_not_fold(network):
    tangled = scan("T2", PLANE, lambda p: p + [12, 12, 0] * np.sin(p / 8))
    result = network(scan("T1", COARSE_FLAT), {"T2": tangled})
    assert jacobian(result.transform().displacement(result.grid), result.grid).min() > 0


def test_the_commands_fit_with_labels_and_register_a_thin_volume(command, tmp_path):
    sheet, shows = write_cohort(tmp_path, 3, COARSE, shift_mm=6), moved_by(rigid(shift=(5, -4, 0)))
    shared = "--method", "pyramid-net", "--linear", "none", "--threads", 1
    done = command("fit", sheet, "-o", tmp_path / "net.npz", *shared, "--epochs", 1)
    assert done.returncode == 0, done.stderr
    thin = (19, 23, 5), np.diag([5.0, 5.0, 12.0])
    scans = scan("T1", thin, anatomy=9), {"T2": scan("T2", thin, shows, 9)}
    result = cohortreg.register(
        *scans, method="pyramid-net", model=tmp_path / "net.npz", linear="none"
    )
    assert error_mm(result, shows) < 3.5  # of 6.4
