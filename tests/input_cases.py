"""Files and mistakes that break other tools, each as one subject's scans and the right result."""

import gzip
from dataclasses import dataclass, field

import nibabel as nib
import numpy as np
import phantoms
import SimpleITK as sitk
from phantoms import FLAT, FLAT_GEOMETRIES, GEOMETRIES, moved_by, rigid, save, scan, with_values
from PIL import Image as Picture

BENT = moved_by(rigid((4, -3, 6), (3, -4, 2)), bend_mm=1.5)
BENT_2D = moved_by(rigid((0, 0, 6), (3, -4, 0)), bend_mm=1.5, flat=True)
SHIFTED = moved_by(rigid(shift=(4, 0, 0)))


@dataclass
class Expected:
    """`shows` is the true misalignment; `says` is in the refusal, or else in a note or reason."""

    files: dict
    shows: object = None
    status: str = "ok"
    says: str = ""
    points: object = field(default=None, repr=False)


def moved_header(image, matrix):
    return nib.Nifti1Image(np.asarray(image.dataobj), matrix @ image.affine)


def spoiled(image, index, value):
    values = image.get_fdata().copy()
    values[index] = value
    return with_values(image, values)


def geometry_cases():
    for fixed, moving in (("LAS", "permuted"), ("oblique", "LPS")):
        scans = scan("T1", GEOMETRIES[fixed]), scan("T2", GEOMETRIES[moving], BENT)
        yield f"{fixed} and {moving}", scans, {"shows": BENT}
    turned = scan("T1", FLAT_GEOMETRIES["swapped"]), scan("T2", FLAT_GEOMETRIES["turned"], BENT_2D)
    yield "turned in 2D", turned, {"shows": BENT_2D}
    coronal = (80, 66, 26), np.diag([1.2, 4.0, 1.2])[:, [0, 2, 1]]
    yield "thick coronal", (scan("T1"), scan("T2", coronal, BENT)), {"shows": BENT}
    grown = moved_by(np.diag([1 / 1.1, 1 / 1.1, 1, 1]))
    yield "a tenth larger", (scan("T1", FLAT), scan("T2", FLAT, grown)), {"shows": grown}
    header, points = rigid((12, -15, 16), (60, -70, 40)), phantoms.probe_points()
    slab = scan("T1"), moved_header(scan("T2").slicer[:, :, 24:31], header)
    within = points[np.abs(points[:, 2] - 16.5) < 6]
    yield "a far slab", slab, {"shows": moved_by(np.linalg.inv(header)), "points": within}
    strangers = (
        scan("T1", FLAT),
        moved_header(scan("T2", FLAT, anatomy=3), rigid(shift=(500, 0, 0))),
    )
    yield "nothing in common", strangers, {"status": "check", "says": "T2"}
    for shape in ((37, 45, 19), (64, 64, 5), (64, 64, 1)):
        geometry, points = (
            (shape, np.diag([1.6, 1.6, 2.0])),
            phantoms.probe_points() * [0.7, 0.7, 0],
        )
        scans = scan("T1", geometry), scan("T2", geometry, SHIFTED)
        yield (
            "x".join(map(str, shape)),
            scans,
            {"shows": SHIFTED, "points": points + np.array([0, 0, 0.1])},
        )


def header_cases():
    reference, moving = scan("T1", FLAT), scan("T2", FLAT, BENT_2D)

    def with_forms(image, qform, sform):
        image = nib.Nifti1Image(image.dataobj, None, image.header)
        image.set_qform(qform, int(qform is not None))
        image.set_sform(sform, int(sform is not None))
        return image

    affine, shear = moving.affine, np.eye(4) + 1e-4 * np.eye(4, k=1) * [1, 1, 0, 0]
    one_each = with_forms(reference, affine, None), with_forms(moving, None, affine @ shear)
    yield "qform and sform alone", one_each, {"shows": BENT_2D}
    apart = with_forms(moving, rigid(shift=(10, 0, 0)) @ affine, affine)
    yield "forms apart", (reference, apart), {"shows": BENT_2D, "says": "10.0 mm apart"}
    tilted = scan("T2", (FLAT[0], np.array([[1, 0.2, 0], [0, 1, 0], [0, 0, 1]])), BENT_2D)
    yield "real shear", (reference, tilted), {"shows": BENT_2D, "says": "sheared"}
    tissues = phantoms.labels(FLAT)
    floats = with_values(tissues, np.array([0, 0.9882, 2.99995, 0, 0, 0, 0, 500])[tissues.dataobj])
    nudged = moved_header(floats, rigid(shift=(0.0003, 0, 0)))
    yield "float labels", (reference, moving, nudged), {"shows": BENT_2D}
    coarse = phantoms.labels(phantoms.COARSE_FLAT)
    yield "labels on another grid", (reference, moving, coarse), {"shows": BENT_2D}
    for name, labels, says in (
        ("labels outside", moved_header(tissues, rigid(shift=(900, 0, 0))), "marks nothing inside"),
        ("labels between", spoiled(tissues, (5, 5), 1.5), "holds 1.5"),
    ):
        yield name, (reference, moving, labels), {"status": "failed", "says": f"labels.nii: {says}"}


def value_cases():
    reference, moving = scan("T1", FLAT), scan("T2", FLAT, BENT_2D)
    fixed, values, bent = reference.get_fdata(), moving.get_fdata(), {"shows": BENT_2D}
    rim = spoiled(
        with_values(moving, np.pad(values[3:-3, 3:-3], 3, constant_values=np.nan)), (50, 50), np.inf
    )
    yield "missing voxels", (reference, rim), bent | {"says": "1,261 voxels are NaN"}
    scored = with_values(reference, (fixed - fixed.mean()) / fixed.std())
    yield "z-scored and negative", (scored, with_values(moving, values - 5000)), bent
    scaled = nib.Nifti1Image(1.5 * fixed - 1000, reference.affine, dtype=np.int16)
    yield "scaled CT and a hot voxel", (scaled, spoiled(moving, (50, 50), 1e6)), bent
    masked = with_values(reference, fixed * (fixed > 100))
    one_voxel = spoiled(with_values(reference, 0 * fixed), (50, 50), 9)
    yield "the same image twice", (masked, masked, one_voxel), {}
    yield "aligned", (reference, scan("T2", FLAT)), {}
    grey = np.stack([(values / 5).astype(np.uint8)] * 3, -1).copy().view([(c, "u1") for c in "RGB"])
    trailing = nib.Nifti1Image(fixed[:, :, None, None].astype("f4"), reference.affine)
    points = phantoms.probe_points() * [1, 1, 0] + [0, 0, 0.1]
    yield (
        "a fourth axis and RGB",
        (trailing, nib.Nifti1Image(grey, moving.affine)),
        bent | {"points": points},
    )
    whole, huge = moving.to_bytes(), nib.Nifti1Header()
    huge.set_data_shape((10_000,) * 3)
    for name, bad, says in (
        ("constant", with_values(moving, 0 * values), "every voxel is the same"),
        ("a series", with_values(moving, np.ones((9, 9, 9, 4))), "is a series"),
        ("truncated", gzip.compress(whole)[:9000], "cannot be read"),
        ("text", b"not an image\n" * 99, "cannot be read"),
        ("huge", huge.binaryblock + bytes(100), "its header says"),
    ):
        file = "T2.nii.gz" if name == "truncated" else "T2.nii"
        yield name, (reference, bad), {"status": "failed", "says": f"{file}: {says}"}
    empty = reference, moving, None, with_values(reference, 0 * fixed)
    yield "an empty mask", empty, {"status": "failed", "says": "mask.nii: the mask is empty"}


def format_cases(folder):
    """Each file is written by the library that owns its format."""
    folder.mkdir()
    reference, moving = scan("T1"), scan("T2", shows=BENT)
    save(nib.MGHImage(np.asarray(reference.dataobj), reference.affine), folder / "T1.mgz")
    sitk.WriteImage(sitk.ReadImage(save(moving, folder / "T2.nii")), folder / "T2.nrrd")
    yield "MGZ and NRRD", Expected({"T1": folder / "T1.mgz", "T2": folder / "T2.nrrd"}, BENT)
    for name, suffix in (("T1", "png"), ("T2", "tif")):
        values = np.roll(scan(name, FLAT).get_fdata() / 5, 4 * (name == "T2"), axis=0)
        Picture.fromarray(values.T.astype(np.uint8)).save(folder / f"{name}.{suffix}")
    # ITK puts the first pixel at the origin, and its axes to the left and the back.
    files, points = (
        {"T1": folder / "T1.png", "T2": folder / "T2.tif"},
        phantoms.probe_points(2) - [50, 58],
    )
    yield "PNG and TIFF", Expected(files, SHIFTED, points=points)


def write_cases(folder):
    """By name."""
    cases = dict(format_cases(folder / "formats"))
    for name, images, expected in (*geometry_cases(), *header_cases(), *value_cases()):
        (folder / name).mkdir()
        files = {}
        for column, image in zip(("T1", "T2", "labels", "mask"), images, strict=False):
            if isinstance(image, bytes):
                files[column] = folder / name / f"{column}.nii{'.gz' * (name == 'truncated')}"
                files[column].write_bytes(image)
            elif image is not None:
                files[column] = save(image, folder / name / f"{column}.nii")
        cases[name] = Expected(files, **expected)
    return cases
