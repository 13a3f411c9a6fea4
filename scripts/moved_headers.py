"""Measure how far a result depends on where the headers put the scans, on your own study.

For each subject of a sheet, the first moving scan is registered as it is, and again with its
header turned and shifted. The linear stage is also set beside ANTs' rigid registration.
"""

import argparse
import tempfile
from pathlib import Path

import ants
import nibabel as nib
import numpy as np
import torch
from nibabel.affines import apply_affine
from scipy.spatial.transform import Rotation

import cohortreg
from cohortreg.geometry.grid import homogeneous
from cohortreg.io.images import open_image, read_scan
from cohortreg.io.sheet import read_sheet
from cohortreg.methods.syn import read_matrix
from cohortreg.solvers.agreement import Judge
from cohortreg.solvers.scan import Scan

COLUMNS = "moved_mm", "from_ants_mm", "ants_twice_mm", "match_ours", "match_ants"


def ants_rigid(reference: Path, moving: Path) -> np.ndarray:
    fixed, image = ants.image_read(str(reference)), ants.image_read(str(moving))
    with tempfile.TemporaryDirectory() as scratch:
        found = ants.registration(fixed, image, "Rigid", outprefix=f"{scratch}/")
        return read_matrix(found["fwdtransforms"][0], 3)


def measure(reference: Path, moving: Path, motion: np.ndarray) -> list[float]:
    """Distances are means over the moving scan's brighter voxels."""
    image = nib.load(moving)
    values = image.get_fdata(dtype=np.float32)
    points = apply_affine(image.affine, np.argwhere(values > values.mean())[::20])
    centre = homogeneous(np.eye(3), points.mean(0))
    motion = centre @ motion @ np.linalg.inv(centre)
    plain = cohortreg.register(reference, moving)
    moved = cohortreg.register(reference, nib.Nifti1Image(values, motion @ image.affine))
    linears = plain.linear(), ants_rigid(reference, moving), ants_rigid(reference, moving)
    ours, theirs, again = (apply_affine(np.linalg.inv(linear), points) for linear in linears)
    gaps = [
        plain.apply_points(points) - moved.apply_points(apply_affine(motion, points)),
        ours - theirs,
        theirs - again,
    ]
    judge = Judge(
        *(Scan(read_scan(open_image(f)), torch.device("cpu")) for f in (reference, moving))
    )
    return [np.linalg.norm(gap, axis=1).mean() for gap in gaps] + [
        judge(m).detail for m in linears[:2]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheet", type=Path, help="with 3D NIfTI files")
    parser.add_argument("--degrees", type=float, default=25)
    parser.add_argument("--shift-mm", type=float, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sheet, rng = read_sheet(options.sheet), np.random.default_rng(options.seed)
    print("subject", *COLUMNS, sep="\t")
    for subject in sheet.subjects:
        axis, direction = (v / np.linalg.norm(v) for v in rng.normal(size=(2, 3)))
        turn = Rotation.from_rotvec(options.degrees * axis, degrees=True).as_matrix()
        files = [subject.files[contrast] for contrast in sheet.contrasts[:2]]
        figures = measure(*files, homogeneous(turn, options.shift_mm * direction))
        print(subject.id, *(f"{figure:.2f}" for figure in figures), sep="\t", flush=True)


if __name__ == "__main__":
    main()
