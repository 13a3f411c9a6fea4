"""Measure how far a result depends on where the headers put the scans, on your own study.

For each subject of a sheet, the first moving scan is registered as it is, and again with its
header turned and shifted. The linear stage is also set beside ANTs' rigid registration, from ANTs'
own start and from our answer. Distances are means over the moving scan's brighter voxels.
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
from cohortreg.geometry.transforms import Linear
from cohortreg.io import lps
from cohortreg.io.images import open_image, read_scan
from cohortreg.io.sheet import read_sheet
from cohortreg.methods.syn import read_matrix
from cohortreg.report.pictures import Album, make_views
from cohortreg.solvers.agreement import Judge
from cohortreg.solvers.scan import Scan, shared_region

COLUMNS = "moved_mm", "from_ants_mm", "from_restarted_ants_mm", "match_ours", "match_ants"


def ants_rigid(reference: Path, moving: Path, start: np.ndarray | None = None) -> np.ndarray:
    fixed, image = ants.image_read(str(reference)), ants.image_read(str(moving))
    with tempfile.TemporaryDirectory() as scratch:
        initial = None
        if start is not None:
            matrix, initial = lps.flip_matrix(start), f"{scratch}/start.mat"
            transform = ants.create_ants_transform(matrix=matrix[:3, :3], offset=matrix[:3, 3])
            ants.write_transform(transform, initial)
        found = ants.registration(fixed, image, "Rigid", initial, outprefix=f"{scratch}/")
        return read_matrix(found["fwdtransforms"][0], 3)


def judge_and_draw(
    files: list[Path], linears: dict[str, np.ndarray], pictures: Path | None
) -> list[float]:
    reference, moving = (read_scan(open_image(file)) for file in files)
    scans = [Scan(image, torch.device("cpu")) for image in (reference, moving)]
    if pictures:
        anatomy = scans[0].anatomy()
        focus = shared_region(anatomy, scans[1:], [linears["ours"]])
        album = Album(reference, None, make_views(anatomy, focus))
        pictures.mkdir(parents=True, exist_ok=True)
        for tool, linear in linears.items():
            drawn = dict(album.moving(moving, Linear(linear), largest_mm=0))
            (pictures / f"{tool}.jpg").write_bytes(drawn["after"])
    judge = Judge(scans[0], scans[1])
    return [judge(linear).detail for linear in linears.values()]


def measure(files: list[Path], motion: np.ndarray, pictures: Path | None) -> list[float]:
    reference, moving = files
    image = nib.load(moving)
    values = image.get_fdata(dtype=np.float32)
    points = apply_affine(image.affine, np.argwhere(values > values.mean())[::20])
    centre = homogeneous(np.eye(3), points.mean(0))
    motion = centre @ motion @ np.linalg.inv(centre)
    plain = cohortreg.register(reference, moving)
    moved = cohortreg.register(reference, nib.Nifti1Image(values, motion @ image.affine))
    gaps = [plain.apply_points(points) - moved.apply_points(apply_affine(motion, points))]
    ours, theirs = plain.linear(), ants_rigid(reference, moving)
    for other in (theirs, ants_rigid(reference, moving, start=ours)):
        gaps.append(apply_affine(np.linalg.inv(ours) - np.linalg.inv(other), points))
    matches = judge_and_draw(files, {"ours": ours, "ants": theirs}, pictures)
    return [np.linalg.norm(gap, axis=1).mean() for gap in gaps] + matches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheet", type=Path, help="with 3D NIfTI files")
    parser.add_argument("--degrees", type=float, default=25)
    parser.add_argument("--shift-mm", type=float, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pictures", type=Path, help="a folder for both rigid results")
    options = parser.parse_args()
    sheet, rng = read_sheet(options.sheet), np.random.default_rng(options.seed)
    print("subject", *COLUMNS, sep="\t")
    for subject in sheet.subjects:
        axis, direction = (v / np.linalg.norm(v) for v in rng.normal(size=(2, 3)))
        turn = Rotation.from_rotvec(options.degrees * axis, degrees=True).as_matrix()
        figures = measure(
            [subject.files[contrast] for contrast in sheet.contrasts[:2]],
            homogeneous(turn, options.shift_mm * direction),
            options.pictures and options.pictures / subject.folder,
        )
        print(subject.id, *(f"{figure:.2f}" for figure in figures), sep="\t", flush=True)


if __name__ == "__main__":
    main()
