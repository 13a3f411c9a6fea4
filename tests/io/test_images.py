import gzip

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from phantoms import FLAT, FLAT_GEOMETRIES, GEOMETRIES, rigid, save, scan, with_values
from PIL import Image as Picture

from cohortreg import InputError
from cohortreg.geometry.grid import map_points
from cohortreg.io import images
from cohortreg.io.nifti import image_to_nifti, read_warp, write_nifti


def read(source):
    return images.read_scan(images.open_image(source))


def assert_placed_as_itk_does(image, theirs):
    last = [n - 1 for n in theirs.GetSize()]
    for index in (np.zeros_like(last), *np.diag(last)):
        lps = theirs.TransformIndexToPhysicalPoint(index.tolist())
        ras = np.multiply(lps, [-1, -1, 1][: len(lps)])
        np.testing.assert_allclose(map_points(image.grid.affine, index), ras, atol=0.01)
    np.testing.assert_allclose(image.values, sitk.GetArrayFromImage(theirs).T, rtol=1e-5)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd", ".hdr"])
@pytest.mark.parametrize("geometry", [GEOMETRIES["oblique"], FLAT_GEOMETRIES["turned"]])
def test_what_itk_writes_is_placed_where_itk_places_it(tmp_path, suffix, geometry):
    theirs = sitk.ReadImage(save(scan("T1", geometry), tmp_path / "source.nii"))
    sitk.WriteImage(theirs, path := tmp_path / f"Müller scan{suffix}")
    assert_placed_as_itk_does(image := read(path), theirs)
    write_nifti(image_to_nifti(image), tmp_path / "ours.nii.gz")
    assert_placed_as_itk_does(image, sitk.ReadImage(tmp_path / "ours.nii.gz"))


@pytest.mark.parametrize(("kind", "name"), [(nib.Nifti2Image, "a.nii.gz"), (nib.MGHImage, "a.mgz")])
def test_what_nibabel_writes_is_placed_where_nibabel_places_it(tmp_path, kind, name):
    source = scan("T1", GEOMETRIES["oblique"])
    image = read(save(kind(np.asarray(source.dataobj), source.affine), tmp_path / name))
    np.testing.assert_allclose(image.grid.affine, source.affine, atol=1e-4)
    np.testing.assert_array_equal(image.values, source.dataobj)


@pytest.mark.parametrize("unit", ["meter", "micron"])
def test_spatial_units_become_millimetres(tmp_path, unit):
    source = scan("T1")
    source.header.set_xyzt_units(unit)
    path = save(source, tmp_path / "a.nii")
    np.testing.assert_allclose(
        read(path).grid.spacing, sitk.ReadImage(path).GetSpacing(), rtol=1e-5
    )


@pytest.mark.parametrize("code", ["scanner", "aligned"])
def test_the_sform_wins_and_a_note_says_if_itk_disagrees(tmp_path, code):
    source = scan("T1")
    sform = source.affine.copy()
    source.set_qform(rigid(shift=(10, 0, 0)) @ sform, "scanner")
    source.set_sform(sform, code)
    image = read(path := save(source, tmp_path / "a.nii"))
    np.testing.assert_allclose(image.grid.affine, sform, atol=1e-4)
    itk_disagrees = abs(sitk.ReadImage(path).GetOrigin()[0] + sform[0, 3]) > 1
    (note,) = image.notes
    assert "10.0 mm apart" in note
    assert ("ITK" in note) == itk_disagrees


def test_qform_alone_rounding_shear_and_real_shear(tmp_path):
    source = scan("T1")
    affine = source.affine.copy()
    source.set_qform(affine, 1)
    source.set_sform(None, 0)
    np.testing.assert_allclose(
        read(save(source, tmp_path / "q.nii")).grid.affine, affine, atol=1e-4
    )
    for shear, notes in ((1e-4, 0), (0.3, 1)):
        affine[1, 2] = shear
        assert len(read(nib.Nifti1Image(source.dataobj, affine)).notes) == notes


def test_scaling_trailing_axes_and_grey_stored_as_colour(tmp_path):
    source = scan("T1", FLAT)
    grey = (source.get_fdata() / 5).astype(np.uint8)
    scaled = nib.Nifti1Image(source.get_fdata()[:, :, None, None], source.affine, dtype=np.int16)
    found = read(save(scaled, tmp_path / "scaled.nii.gz")).values
    np.testing.assert_allclose(found[..., 0], source.get_fdata(), atol=0.05)

    rgb = np.ascontiguousarray(np.stack([grey] * 3, -1)).view([(c, "u1") for c in "RGB"])[..., 0]
    found = read(save(nib.Nifti1Image(rgb, source.affine), tmp_path / "rgb.nii.gz")).values
    np.testing.assert_array_equal(found, grey)
    for mode, name in (("L", "a.png"), ("RGB", "b.tif"), ("RGBA", "c.png"), ("P", "d.png")):
        Picture.fromarray(grey.T).convert(mode).save(tmp_path / name)
        np.testing.assert_array_equal(read(tmp_path / name).values, grey)


def bad_files(folder):
    good = save(scan("T1"), folder / "good.nii.gz").read_bytes()
    (folder / "cut.nii.gz").write_bytes(good[: len(good) // 2])
    (folder / "flipped.nii.gz").write_bytes(good[:-8] + bytes(4) + good[-4:])
    (folder / "cut.nii").write_bytes(gzip.decompress(good)[:9000])
    for name in ("text.nii", "text.nrrd", "notes.docx"):
        (folder / name).write_text("not an image\n" * 100)
    header = nib.Nifti1Header()
    header.set_data_shape((10_000,) * 3)
    (folder / "huge.nii").write_bytes(header.binaryblock + bytes(100))
    noise = np.random.default_rng(0).random((9, 9, 9, 3))
    for name, values in (
        ("series", noise),
        ("flat", np.ones((9, 9, 9))),
        ("nan", np.full((9, 9, 9), np.nan)),
    ):
        save(nib.Nifti1Image(values, np.eye(4)), folder / f"{name}.nii")
    save(nib.Nifti1Image(noise[..., 0].astype(np.complex64), np.eye(4)), folder / "complex.nii")
    Picture.fromarray((255 * noise[0]).astype(np.uint8)).save(folder / "colour.png")
    (folder / "empty").mkdir()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent.nii", "no such file"),
        ("cut.nii.gz", "damaged"),
        ("flipped.nii.gz", "damaged"),
        ("cut.nii", "damaged"),
        ("text.nii", "not an image"),
        ("text.nrrd", "not an image"),
        ("notes.docx", "not a known format"),
        ("huge.nii", "past the limit"),
        ("series.nii", "pick one"),
        ("flat.nii", "every voxel is the same"),
        ("nan.nii", "every voxel is the same"),
        ("complex.nii", "magnitude"),
        ("colour.png", "colours"),
        ("empty", "0 DICOM series"),
    ],
)
def test_bad_files_are_refused_in_one_line_that_names_them(tmp_path, name, cause):
    bad_files(tmp_path)
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path / name)
    assert str(refusal.value).startswith(f"{tmp_path / name}: ")
    assert "\n" not in str(refusal.value)


def test_missing_voxels_are_counted():
    values = scan("T1", FLAT).get_fdata()
    values[0], values[9, 9] = np.nan, np.inf
    assert "117 voxels" in read(nib.Nifti1Image(values, np.eye(4))).notes[0]


def test_labels_stored_as_floats_are_rounded_and_fractions_refused():
    values = np.array([[0, 0.9882], [2.99995, 500]])
    labels = images.read_labels(images.open_image(nib.Nifti1Image(values, np.eye(4))))
    assert labels.values.tolist() == [[0, 1], [3, 500]]
    assert labels.values.dtype.kind == "i"
    with pytest.raises(InputError, match=r"holds 1\.5"):
        images.read_labels(images.open_image(nib.Nifti1Image(0 * values + 1.5, np.eye(4))))


def test_label_maps_are_told_from_scans():
    values = scan("T1").get_fdata()
    stripped = np.where(values > 100, values, 0).round()
    parcels = (np.indices(values.shape) // 5 * np.reshape([1, 10, 100], (3, 1, 1, 1))).sum(0)
    for scan_like in (values, values.round(), stripped, (values / 5).round(), stripped / 1000):
        assert not images.looks_like_labels(scan_like)
    assert not images.looks_like_labels(values / 1e6)
    for labels in (values // 300, values > 500, parcels * (values > 100)):
        assert images.looks_like_labels(labels.astype(np.float32))


@pytest.mark.parametrize("intent", [0, 1006])
def test_warps_whose_signs_are_in_doubt_are_refused(tmp_path, intent):
    warp = with_values(scan("T1"), np.ones((9, 9, 9, 1, 3)))
    warp.header["intent_code"] = intent
    with pytest.raises(InputError, match=f"intent {intent}"):
        read_warp(save(warp, tmp_path / "warp.nii.gz"))


def test_public_files_are_placed_by_their_library_or_refused_as_series(data):
    folder, placed = data / "formats", 0
    series = ("S0_10slices", "example4d", "example_nifti2", "functional", "_4d", "test.mgz")
    for path in sorted(
        p for p in folder.glob("*/*") if p.name.endswith(images.layout.IMAGE_SUFFIXES)
    ):
        try:
            stored = images.open_image(path)
        except InputError as refusal:
            assert "is a series" in str(refusal)
            assert any(name in path.name for name in series)
            continue
        image = images.as_image(stored, images.read_values(stored))
        if path.name.endswith(images.layout.NIBABEL_SUFFIXES):
            theirs = nib.load(path)
            np.testing.assert_allclose(image.grid.affine[0, 0], theirs.affine[0, 0], atol=1e-4)
            np.testing.assert_allclose(
                image.values.squeeze(), theirs.get_fdata().squeeze(), rtol=1e-5
            )
        elif path.suffix != ".png":
            assert_placed_as_itk_does(image, sitk.ReadImage(path))
        placed += 1
    assert placed > 25
    dicom = folder / "itk/DicomSeries"
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(dicom)))
    assert_placed_as_itk_does(read(dicom), theirs)
