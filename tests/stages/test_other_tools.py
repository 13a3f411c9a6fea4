"""ANTs and SimpleITK apply our warp files as they are. These tests never skip."""

import ants
import nibabel as nib
import numpy as np
import phantoms
import pytest
import SimpleITK as sitk
from phantoms import FLAT_GEOMETRIES, GEOMETRIES, error_mm, moved_by, rigid, save, scan

import cohortreg

ONE_SLICE = (100, 116, 1), np.diag([1.0, -1.0, 3.0])
PAIRS = {
    **{
        name: (g, GEOMETRIES["oblique" if name == "LPS" else name])
        for name, g in GEOMETRIES.items()
    },
    **{
        name: (g, FLAT_GEOMETRIES["turned" if name == "LP" else name])
        for name, g in FLAT_GEOMETRIES.items()
    },
    "one slice": (ONE_SLICE, ONE_SLICE),
}


@pytest.fixture(scope="module", params=PAIRS)
def written(request, register, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    fixed, moving = PAIRS[request.param]
    flat = request.param not in GEOMETRIES
    motion = rigid((0, 0, 7), (4, -3, 0)) if flat else rigid((5, -6, 7), (4, -3, 2))
    shows = moved_by(motion, bend_mm=1.5, flat=flat)
    files = (
        save(scan("T1", fixed), folder / "T1.nii"),
        save(scan("T2", moving, shows), folder / "T2.nii.gz"),
    )
    register(*files, folder / "out")
    return folder, shows, flat


def assert_same_image(theirs, ours):
    # A voxel right on the edge of the field of view may fall on either side of it.
    assert np.mean(np.abs(theirs - ours.reshape(theirs.shape)) > 1.5) < 0.001


def test_every_storage_gives_the_physical_answer(written):
    folder, shows, flat = written
    result = cohortreg.Registration.load(folder / "out")
    points = phantoms.probe_points(2 if flat else 3)
    points = np.pad(points, [(0, 0), (0, result.grid.dim - points.shape[1])], constant_values=0.1)
    assert error_mm(result, shows, points=points) < 0.25
    assert result.status == "ok"


def test_the_warp_is_laid_out_as_ants_writes_it(written):
    folder, _, _ = written
    reference, warp = nib.load(folder / "T1.nii"), nib.load(folder / "out/T2_warp.nii.gz")
    assert warp.shape == (*(*reference.shape, 1)[:3], 1, reference.ndim)
    assert warp.header["intent_code"] == 1007
    np.testing.assert_allclose(warp.get_qform(), reference.affine, atol=1e-4)
    np.testing.assert_allclose(warp.get_sform(), reference.affine, atol=1e-4)
    assert (folder / "out/T2_warp.nii.gz").stat().st_size < 0.8 * warp.get_fdata(dtype="f4").nbytes


def test_ants_reproduces_both_directions(written):
    folder, _, _ = written
    fixed, moving = (ants.image_read(str(folder / name)) for name in ("T1.nii", "T2.nii.gz"))
    theirs = ants.apply_transforms(fixed, moving, [str(folder / "out/T2_warp.nii.gz")])
    assert_same_image(theirs.numpy(), nib.load(folder / "out/T2_aligned.nii.gz").get_fdata())
    theirs = ants.apply_transforms(moving, fixed, [str(folder / "out/T2_inverse_warp.nii.gz")])
    ours = cohortreg.Registration.load(folder / "out").apply(folder / "T1.nii", inverse=True)
    assert_same_image(theirs.numpy(), ours.get_fdata())


def read_field(path):
    field = sitk.ReadImage(path, sitk.sitkVectorFloat64)
    if field.GetNumberOfComponentsPerPixel() > field.GetDimension():
        # SimpleITK drops the last axis of a field with one slice, whoever wrote it.
        field = sitk.JoinSeries([field], nib.load(path).affine[2, 3], 3.0)
    return sitk.DisplacementFieldTransform(field)


def test_simpleitk_reproduces_the_image_and_returns_points(written):
    folder, _, flat = written
    forward, backward = (
        read_field(folder / "out" / name) for name in ("T2_warp.nii.gz", "T2_inverse_warp.nii.gz")
    )
    fixed, moving = (sitk.ReadImage(folder / name) for name in ("T1.nii", "T2.nii.gz"))
    theirs = sitk.GetArrayFromImage(sitk.Resample(moving, fixed, forward)).T
    assert_same_image(theirs, nib.load(folder / "out/T2_aligned.nii.gz").get_fdata())
    for point in phantoms.probe_points(2 if flat else 3)[:50]:
        point = (*point, 0.1)[: fixed.GetDimension()]
        returned = backward.TransformPoint(forward.TransformPoint(point))
        assert np.linalg.norm(np.subtract(returned, point)) < 0.1 * min(fixed.GetSpacing())
