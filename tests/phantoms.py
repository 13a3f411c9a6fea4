"""A head-like object defined at every point in space, written without any of the product's code.

It can be scanned on any grid and under any misalignment, so the right answer is known exactly.
"""

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

# Signal of three tissues. No contrast is a monotonic function of another.
CONTRASTS = {"T1": (0.25, 0.6, 1.0), "T2": (1.0, 0.35, 0.6), "PD": (0.7, 1.0, 0.4)}
RADII = np.array([40.0, 48.0, 36.0])


def rigid(degrees=(0, 0, 0), shift=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    matrix[:3, 3] = shift
    return matrix


def centred_affine(shape, axes):
    """An affine with these 3×3 columns, whose grid is centred near the origin."""
    affine = np.eye(4)
    affine[:3, :3] = axes
    affine[:3, 3] = -affine[:3, :3] @ (np.array((*shape, 1)[:3]) - 1) / 2 + [0.3, -0.2, 0.1]
    return affine


RAS = (44, 52, 40), np.diag([2.2, 2.2, 2.2])
GEOMETRIES = {
    "RAS": RAS,
    "LAS": ((44, 52, 40), np.diag([-2.2, 2.2, 2.2])),
    "LPS": ((44, 52, 40), np.diag([-2.2, -2.2, 2.2])),
    "permuted": ((40, 44, 52), np.diag([2.2, -2.2, 2.2])[:, [2, 0, 1]]),
    "oblique": ((66, 60, 25), rigid((20, -8, 12))[:3, :3] * [1.5, 1.9, 4.0]),
}
FLAT = (100, 116), np.diag([1.0, 1.0, 1.0])
COARSE_FLAT = (32, 32), np.diag([3.2, 3.2, 1.0])
COARSE = (16, 16, 14), np.diag([6.0, 6.0, 6.0])
FLAT_GEOMETRIES = {
    "RA": FLAT,
    "LP": ((100, 116), np.diag([-1.0, -1.0, 1.0])),
    "swapped": ((116, 100), np.eye(3)[:, [1, 0, 2]]),
    "turned": ((150, 90), rigid((0, 0, 20))[:3, :3] * [0.7, 1.3, 1.0]),
}


def signal(points, contrast, anatomy=0):
    """Intensity at (..., 3) points."""
    rng = np.random.default_rng(anatomy)
    waves = rng.normal(size=(24, 3)) * 0.17
    texture = np.cos(points @ waves.T + rng.uniform(0, 7, 24)).sum(-1) / 12**0.5
    low, high = (1 / (1 + np.exp(-(texture - edge) * 6)) for edge in (-0.5, 0.5))
    first, second, third = CONTRASTS[contrast]
    inside = 1 / (1 + np.exp(np.clip(40 * (np.linalg.norm(points / RADII, axis=-1) - 1), -50, 50)))
    return inside * (first + low * (second - first) + high * (third - second))


def voxel_points(image):
    indices = np.stack(np.indices((*image.shape, 1)[:3]), -1)
    return nib.affines.apply_affine(image.affine, indices)


def scan(contrast, geometry=RAS, shows=None, anatomy=0, noise=0.01):
    """A nibabel image whose point p shows the anatomy at `shows(p)`."""
    shape, axes = geometry
    image = nib.Nifti1Image(np.zeros(shape, np.float32), centred_affine(shape, axes))
    points = voxel_points(image)
    values = signal(points if shows is None else shows(points), contrast, anatomy).reshape(shape)
    values += np.random.default_rng([*contrast.encode()]).normal(0, noise, shape)
    return with_values(image, 1000 * np.abs(values))


def labels(geometry=RAS, anatomy=0):
    """Background and the three tissues, as 0, 1, 2 and 7."""
    image = scan("T1", geometry, anatomy=anatomy, noise=0)
    tissues = np.digitize(image.get_fdata(), [125, 425, 800])
    return with_values(image, np.array([0, 1, 2, 7])[tissues], np.uint8)


def write_cohort(folder, subjects, geometry, contrasts=("T1", "T2"), shift_mm=3.0):
    """A sheet of labelled subjects with their own anatomies, whose moving scans are shifted."""
    rng, lines = np.random.default_rng(0), [",".join(["subject", *contrasts, "labels"])]
    for number in range(subjects):
        images = {contrasts[0]: scan(contrasts[0], geometry, anatomy=number)}
        for contrast in contrasts[1:]:
            shift = rng.uniform(-shift_mm, shift_mm, 3) * [1, 1, len(geometry[0]) == 3]
            images[contrast] = scan(contrast, geometry, moved_by(rigid(shift=shift)), number)
        images["labels"] = labels(geometry, number)
        for name, image in images.items():
            save(image, folder / f"s{number}" / f"{name}.nii")
        lines.append(",".join([f"s{number}", *(f"s{number}/{name}.nii" for name in images)]))
    (folder / "sheet.csv").write_text("\n".join(lines) + "\n")
    return folder / "sheet.csv"


def with_values(image, values, dtype=np.float32):
    return nib.Nifti1Image(np.asarray(values).astype(dtype), image.affine, dtype=dtype)


def moved_by(matrix=None, bend_mm=0.0, phase=0.0, flat=False):
    """A misalignment: a smooth bend, then a matrix. The two do not commute."""

    def shows(points):
        bend = bend_mm * np.sin(points[..., [1, 2 - 2 * flat, 0]] / 17 + phase + np.arange(3))
        bent = points + bend * [1, 1, not flat]
        return nib.affines.apply_affine(np.eye(4) if matrix is None else matrix, bent)

    return shows


def probe_points(dim=3):
    """Points well inside the object."""
    points = np.random.default_rng(0).uniform(-1, 1, (600, 3)) * [1, 1, dim == 3]
    return (points[np.linalg.norm(points, axis=1) < 0.8] * RADII)[:, :dim]


def error_mm(registration, shows=None, name=None, points=None):
    """Mean distance between reference points and the anatomy that they are matched with."""
    points = probe_points(registration.grid.dim) if points is None else points
    matched = registration.apply_points(points, name, inverse=True)
    matched = np.pad(matched, [(0, 0), (0, 3 - matched.shape[1])])
    found = matched if shows is None else shows(matched)
    return np.linalg.norm(found[:, : points.shape[1]] - points, axis=1).mean()


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(image, path)
    return path
