"""NIfTI, Analyze, MGZ and MINC, through nibabel."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from numpy.lib.recfunctions import structured_to_unstructured

from cohortreg.io.stored import Stored, place

MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns
SCANNER_FRAME = 1


def _placement_notes(image: Any) -> tuple[str, ...]:
    """Say when ITK, and so ANTs and 3D Slicer, would put this image somewhere else."""
    header = image.header
    unplaced = ("its header has no position; ITK tools assume another one than was used here",)
    if not isinstance(header, nib.Nifti1Header):
        return unplaced if isinstance(header, nib.AnalyzeHeader) else ()
    if not header["sform_code"] and not header["qform_code"]:
        return unplaced
    if not header["sform_code"] or not header["qform_code"]:
        return ()
    corners = np.array([[0, 0, 0, 1], [*(*image.shape, 1)[:3], 1]])
    gap = np.linalg.norm(corners @ (header.get_sform() - header.get_qform()).T, axis=1).max()
    if gap < 0.1 * min(header.get_zooms()[:2]):
        return ()
    itk = "" if header["sform_code"] == SCANNER_FRAME else ", but ITK tools use the qform"
    return (f"its qform and sform are {gap:.1f} mm apart; the sform was used{itk}",)


def read_voxels(image: Any, path: Path | None = None) -> np.ndarray:
    """The scaled voxels of a nibabel image that was loaded from `path`."""
    if path and path.name.lower().endswith(".nii.gz"):
        # Several times as fast as the standard library's gzip.
        with igzip.open(path) as stream:
            values = np.asanyarray(type(image).from_stream(stream).dataobj)
            stream.read(1)  # the checksum is verified only at the end
    else:
        values = np.asanyarray(image.dataobj)
    return structured_to_unstructured(values)[..., :3] if values.dtype.names else values


def describe(image: Any, source: str, path: Path | None = None) -> Stored:
    affine = np.array(image.header.get_best_affine() if image.affine is None else image.affine)
    if isinstance(image.header, nib.Nifti1Header):
        affine[:3] *= MM_PER_UNIT.get(int(image.header["xyzt_units"]) % 8, 1.0)
    grid, notes = place(source, tuple(int(n) for n in image.shape), affine.astype(np.float64))
    notes = _placement_notes(image) + notes
    return Stored(source, grid, lambda: read_voxels(image, path), notes, path)


def open_file(path: Path) -> Stored:
    return describe(nib.load(path, mmap=False), str(path), path)
