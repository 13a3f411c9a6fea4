from functools import cache

import nibabel as nib
import numpy as np
import phantoms
import pytest
import torch
from phantoms import FLAT, RAS, error_mm, moved_by, rigid, scan, with_values

from cohortreg import InputError
from cohortreg.geometry.jacobian import jacobian

SHOWS = moved_by(rigid((4, -3, 6), (3, -4, 2)), bend_mm=2)
SHOWS_2D = moved_by(rigid((0, 0, 6), (3, -4, 0)), bend_mm=2, flat=True)


@cache
def pair():
    return scan("T1"), scan("T2", shows=SHOWS)


@cache
def flat_pair():
    return scan("T1", FLAT), scan("T2", FLAT, SHOWS_2D)


def test_three_contrasts_on_their_own_grids_are_aligned_together(register):
    other = moved_by(rigid((-5, 2, -4), (-3, 2, 4)), bend_mm=2, phase=2)
    coronal = (80, 66, 26), np.diag([1.2, 4.0, 1.2])[:, [0, 2, 1]]
    moving = {"T2": pair()[1], "PD": scan("PD", coronal, other)}
    before = register(pair()[0], moving, method="identity")
    rigid_only = register(pair()[0], moving, method="linear")
    after = register(pair()[0], moving)
    for name, shows in (("T2", SHOWS), ("PD", other)):
        assert error_mm(before, shows, name) > 4
        assert 1 < error_mm(rigid_only, shows, name) < 2.5
        assert error_mm(after, shows, name) < 0.25


@pytest.mark.parametrize("contrast", ["T1", "T2"])
def test_aligned_scans_are_left_alone(register, contrast):
    assert error_mm(register(scan("T1"), scan(contrast))) < 0.1


@pytest.mark.parametrize("linear", ["none", "rigid", "affine"])
def test_a_4_mm_shift_comes_back_as_4_mm(register, linear):
    shows = moved_by(rigid(shift=(4, 0, 0)))
    assert error_mm(register(scan("T1"), scan("T2", shows=shows), linear=linear), shows) < 0.2


def test_the_affine_stage_finds_scale_and_shear(register):
    matrix = rigid((5, 0, -4), (2, 1, 0)) @ [
        [1.1, 0.05, 0, 0],
        [0, 0.93, 0, 0],
        [0, 0, 1.05, 0],
        [0, 0, 0, 1],
    ]
    result = register(
        scan("T1"), scan("T2", shows=moved_by(matrix)), method="linear", linear="affine"
    )
    np.testing.assert_allclose(result.linear()[:3, :3], np.linalg.inv(matrix)[:3, :3], atol=0.005)


@pytest.mark.parametrize("seed", range(3))
def test_headers_far_apart_give_the_same_answer(register, seed):
    rng = np.random.default_rng(seed)
    header = rigid(rng.choice([-20, 20], 3), rng.choice([-100, 100], 3))
    reference, moving = pair()
    result = register(reference, nib.Nifti1Image(moving.dataobj, header @ moving.affine))
    undo = moved_by(np.linalg.inv(header))
    assert error_mm(result, lambda points: SHOWS(undo(points))) < 0.25


def test_a_slab_of_a_fifth_is_found_from_a_wrong_header(register):
    header = rigid((12, -15, 14), (60, -70, 40))
    slab = scan("T2").slicer[:, :, 24:31]
    result = register(scan("T1"), nib.Nifti1Image(slab.get_fdata(), header @ slab.affine))
    points = phantoms.probe_points()
    points = points[np.abs(points[:, 2] - 16.5) < 6]
    assert error_mm(result, moved_by(np.linalg.inv(header)), points=points) < 0.4


@pytest.mark.parametrize("linear", ["rigid", "none"])
def test_scans_with_nothing_in_common_are_flagged(register, linear):
    other = scan("T2", anatomy=1)
    far = nib.Nifti1Image(other.dataobj, rigid(shift=(500, 0, 0)) @ other.affine)
    result = register(scan("T1"), far, linear=linear)
    assert result.status == "check"
    assert "moving1" in result.reason


def test_a_mask_keeps_out_what_moves_differently(register):
    def shows(points):
        return points + np.where(points[..., :1] > 0, [0, 4, 0], [0, -4, 0])

    reference = scan("T1")
    mask = with_values(reference, phantoms.voxel_points(reference)[..., 0] > 6)
    points = phantoms.probe_points()
    points, moving = points[points[:, 0] > 8], scan("T2", shows=shows)
    assert error_mm(register(reference, moving, method="linear"), shows, points=points) > 1
    for method in ("linear", "joint"):
        result = register(reference, moving, mask=mask, method=method)
        assert error_mm(result, shows, points=points) < 0.25


def test_scans_that_only_a_fold_could_match_do_not_fold(register):
    tangled = scan("T2", FLAT, lambda p: p + [7, 7, 0] * np.sin(p / 5))
    result = register(flat_pair()[0], tangled)
    assert jacobian(result.transform().displacement(result.grid), result.grid).min() > 0


@pytest.mark.parametrize("factor", [0.1, 10])
def test_a_mouse_or_a_whale_is_registered_like_a_head(register, factor):
    scale = np.diag([factor] * 3 + [1])
    result = register(*(nib.Nifti1Image(i.dataobj, scale @ i.affine) for i in pair()))
    points = factor * phantoms.probe_points()
    assert error_mm(result, lambda p: factor * SHOWS(p / factor), points=points) < 0.25 * factor


def spoiled(values, index, value):
    values = values.copy()
    values[index] = value
    return values


@pytest.mark.parametrize(
    "change",
    [
        lambda v: (v - v.mean()) / v.std(),
        lambda v: v - 5000,
        lambda v: -v,
        lambda v: 1e-9 * v,
        lambda v: np.rint(1.5 * v - 1000),
        lambda v: spoiled(v, (50, 50), 1e7),
        lambda v: spoiled(np.pad(v[4:-4, 4:-4], 4, constant_values=np.nan), (50, 50), np.inf),
        lambda v: v * np.exp(np.linspace(-0.7, 0.7, len(v)))[:, None],
    ],
    ids=["z-scored", "negative", "negated", "tiny", "hounsfield", "hot voxel", "nan rim", "bias"],
)
def test_intensity_scales_and_flaws_do_not_matter(register, change):
    reference, moving = (with_values(image, change(image.get_fdata())) for image in flat_pair())
    result = register(reference, moving)
    assert error_mm(result, SHOWS_2D) < 0.2
    middle = (slice(25, 75),) * 2
    expected = np.nanmedian(change(scan("T2", FLAT).get_fdata())[middle])
    found = np.nanmedian(result.aligned().get_fdata()[middle])
    assert abs(found - expected) < 0.02 * np.ptp(np.nanpercentile(moving.get_fdata(), [1, 99]))


@pytest.mark.parametrize("method", ["joint", "linear", "identity", "syn", "ape", "mrf"])
@pytest.mark.parametrize(
    "shape", [(37, 45, 19), (64, 64, 5), (64, 64, 2), (64, 64, 1), (64, 1, 64)]
)
def test_awkward_shapes_work_and_their_outer_slices_move(register, method, shape):
    geometry = shape, np.diag([1.6, 1.6, 2.0])
    shows = moved_by(rigid(shift=(2.5, 0, 0)))
    scans = scan("T1", geometry), scan("T2", geometry, shows)
    if method == "syn" and shape[2] == 2:
        with pytest.raises(InputError, match="4 slices"):
            register(*scans, method=method)
        return
    result = register(*scans, method=method)
    warp = result.warp().get_fdata()[12:-12, :, :, 0, 0]
    expected = 0 if method == "identity" else 2.5
    for end in (0, -1):
        moved = np.median(warp.take(end, axis=1 + np.argmin(shape[1:])))
        assert moved == pytest.approx(expected, abs={"syn": 1.5, "mrf": 0.7}.get(method, 0.3))


def test_the_same_call_twice_gives_the_same_bits(register):
    first, second = (register(*pair(), threads=2).warp().get_fdata() for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_no_tensor_is_made_on_the_default_device(register):
    """Such a tensor would stay on the CPU in a GPU run. Here it would be left without values."""
    reference, moving = pair()
    far = nib.Nifti1Image(moving.dataobj, rigid(shift=(300, 0, 0)) @ moving.affine)
    with torch.device("meta"):
        result = register(
            reference, far, device="cpu", mask=with_values(reference, np.ones(RAS[0]))
        )
    assert result.status == "ok"


def test_syn_reports_ants_own_rigid_stage(register):
    motion = rigid((4, -3, 6), (3, -4, 2))
    shows = moved_by(motion)
    result = register(scan("T1"), scan("T2", phantoms.GEOMETRIES["LAS"], shows), method="syn")
    assert error_mm(result, shows) < 1
    np.testing.assert_allclose(result.linear()[:3, :3], motion[:3, :3].T, atol=0.03)
    np.testing.assert_allclose(result.linear()[:3, 3], np.linalg.inv(motion)[:3, 3], atol=0.7)


@pytest.mark.parametrize("linear", ["rigid", "none"])
def test_one_wrong_scan_does_not_spoil_the_others(register, linear):
    reference, good = flat_pair()
    result = register(
        reference, {"good": good, "wrong": scan("PD", FLAT, anatomy=2)}, linear=linear
    )
    assert error_mm(result, SHOWS_2D, "good") < 0.25
    assert "wrong" in result.reason and "good" not in result.reason


def test_labels_do_no_harm_and_a_scan_in_their_place_is_refused(register):
    reference, moving = flat_pair()
    plain = error_mm(register(reference, moving), SHOWS_2D)
    tissues = phantoms.labels(FLAT)
    dot = with_values(tissues, np.indices(FLAT[0]).sum(0) == 100, np.uint8)
    for labels in (tissues, dot):
        result = register(reference, moving, labels=labels, method="joint-labels")
        assert error_mm(result, SHOWS_2D) < plain + 0.01
    with pytest.raises(InputError, match="past the limit of 256"):
        whole = with_values(reference, reference.get_fdata(), np.int16)
        register(reference, moving, labels=whole, method="joint-labels")


def test_a_reference_from_someone_else_is_named_as_the_odd_one_out(register):
    result = register(
        scan("T1", FLAT, anatomy=3), [flat_pair()[1], scan("PD", FLAT)], linear="none"
    )
    assert "the reference may be the one at fault" in result.reason


def test_the_loop_of_contrasts_is_open_by_as_much_as_a_scan_is_misplaced(register):
    moving = {"T2": scan("T2", FLAT), "PD": scan("PD", FLAT, moved_by(rigid(shift=(4, 0, 0))))}
    # With no linear stage, the deformation alone has to close it.
    unplaced, placed = (
        register(flat_pair()[0], moving, method=m, linear="none") for m in ("identity", "joint")
    )
    assert unplaced.diagnostics("T2")["loop_mm"] == pytest.approx(4, abs=0.4)
    assert "T2 and PD fit each other" in unplaced.reason
    assert placed.diagnostics("T2")["loop_mm"] < 0.4 and placed.status == "ok"
