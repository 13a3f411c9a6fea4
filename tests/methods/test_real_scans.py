import nibabel as nib
import numpy as np
import pytest
from phantoms import error_mm, rigid, with_values
from scipy import ndimage


def test_an_epi_ends_in_the_same_place_wherever_its_header_puts_it(data, register):
    folder = data / "t1-epi-cohort/sub-03/anat"
    reference, epi = (nib.load(folder / f"sub-03_{name}.nii.gz") for name in ("T1w", "inplaneT2"))
    header = rigid((15, -14, 14), (60, -60, 50))
    plain = register(reference, epi)
    moved = register(reference, nib.Nifti1Image(epi.dataobj, header @ epi.affine))
    brain = nib.affines.apply_affine(epi.affine, np.argwhere(epi.get_fdata() > 300)[::200])
    gaps = plain.apply_points(brain) - moved.apply_points(nib.affines.apply_affine(header, brain))
    assert np.linalg.norm(gaps, axis=1).mean() < 0.5
    assert plain.diagnostics()["match_before"] < 0.1 < 0.3 < plain.diagnostics()["match"]


def test_scans_of_one_sitting_are_hardly_deformed(data, register):
    folder = data / "ms-as-acquired/patient01"
    reference, *moving = (folder / f"study2_{name}.nii.gz" for name in ("T1W", "T2W", "FLAIR"))
    result = register(reference, moving)
    assert result.status == "ok"
    assert max(result.diagnostics(name)["deformation_mm"] for name in result.names) < 0.8


def test_cord_masks_still_meet_in_five_thick_slices(data, register):
    folder = data / "neck/mt"
    result = register(folder / "t1w.nii.gz", [folder / "mt0.nii.gz", folder / "mt1.nii.gz"])
    first, second = (result.apply(folder / f"{n}_seg.nii.gz", n).get_fdata() for n in result.names)
    assert 2 * (first * second).sum() / (first.sum() + second.sum()) > 0.9
    assert max(result.diagnostics(name)["deformation_max_mm"] for name in result.names) < 2


@pytest.mark.parametrize("method", ["linear", "joint"])
def test_aligned_brainweb_stays_put(data, register, method):
    result = register(data / "brainweb/t1.nii.gz", data / "brainweb/t2.nii.gz", method=method)
    assert error_mm(result) < 0.1


@pytest.mark.parametrize(
    ("fault", "reason"), [("flip", "left and right"), ("other", "someone else")]
)
def test_a_flipped_scan_and_another_persons_are_flagged(data, register, fault, reason):
    folder, owner = data / "t1-epi-cohort", "sub-05" if fault == "flip" else "sub-06"
    epi = nib.load(folder / owner / f"anat/{owner}_inplaneT2.nii.gz")
    epi = with_values(epi, epi.get_fdata()[:: -1 if fault == "flip" else 1])
    result = register(folder / "sub-05/anat/sub-05_T1w.nii.gz", epi)
    assert result.status == "check"
    assert reason in result.reason


def test_a_stripped_brain_is_not_pulled_out_to_the_scalp(data, register):
    t1, t2, labels = (
        nib.load(data / f"brainweb/{name}.nii.gz").slicer[:, :, 90:91]
        for name in ("t1", "t2", "labels_csf_gm_wm")
    )
    brain = labels.get_fdata() > 0
    result = register(t1, with_values(t2, t2.get_fdata() * brain))
    assert error_mm(result, points=nib.affines.apply_affine(t1.affine, np.argwhere(brain))) < 0.5


def test_a_rough_deformation_of_9_mm_gets_a_second_try(data, register, monkeypatch):
    t1, t2 = (nib.load(data / f"brainweb/{n}.nii.gz").get_fdata()[..., 80] for n in ("t1", "t2"))
    noise = np.random.default_rng(0).normal(size=(2, *t1.shape))
    field = ndimage.gaussian_filter(noise, (0, 16, 16), mode="wrap")
    field *= 9 / np.linalg.norm(field, axis=0).mean()
    bent = ndimage.map_coordinates(t2, np.indices(t2.shape) + field)
    scans = [nib.Nifti1Image(values, np.eye(4)) for values in (t1, bent)]
    head = np.argwhere(t1 > t1.mean())[::20]

    def error():
        matched = register(*scans, linear="none").apply_points(head, inverse=True)
        shifts = np.transpose([ndimage.map_coordinates(axis, matched.T, order=1) for axis in field])
        return np.linalg.norm(matched + shifts - head, axis=1).mean()

    found = error()
    monkeypatch.setattr("cohortreg.solvers.deformable.STRONG_DEFORMATION", np.inf)
    assert found < 0.7 * error()
