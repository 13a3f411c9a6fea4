"""Write images and warps as NIfTI, and read warps back."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip

from cohortreg.errors import InputError
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.image import Raster
from cohortreg.io import lps
from cohortreg.io.atomic import atomic_file
from cohortreg.io.nibabel_formats import read_voxels
from cohortreg.io.stored import place, reading, volume_affine

VECTOR_INTENT = 1007
CHUNK_BYTES = 2**22


def _nifti(values: np.ndarray, grid: Grid) -> nib.Nifti1Image:
    affine = volume_affine(grid)
    image = nib.Nifti1Image(values, affine, dtype=values.dtype)
    image.set_qform(affine, code="scanner")
    image.set_sform(affine, code="scanner")
    image.header.set_xyzt_units("mm")
    return image


def image_to_nifti(raster: Raster) -> nib.Nifti1Image:
    return _nifti(raster.values, raster.grid)


def warp_to_nifti(vectors: np.ndarray, grid: Grid) -> nib.Nifti1Image:
    """An ANTs warp from (d, *grid.reversed().shape) RAS displacements, which it takes over.

    They are rounded to a thousandth of a voxel, which halves the file and the time to write it.
    """
    quantum = np.float32(2 ** np.floor(np.log2(grid.spacing.min() / 1000)))
    for component, sign in zip(vectors, lps.flip(grid.dim), strict=True):
        component *= sign / quantum
        np.rint(component, out=component)
        component *= quantum
    image = _nifti(vectors.T.reshape((*grid.shape[:2], -1, 1, grid.dim), order="F"), grid)
    image.header.set_intent(VECTOR_INTENT)
    return image


def write_nifti(image: nib.Nifti1Image, path: Path) -> None:
    """Compress with ISA-L, which lets other threads run. The same image gives the same bytes."""
    with (
        atomic_file(path) as partial,
        partial.open("wb") as file,
        igzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as stream,
    ):
        header = image.header.copy()
        header.set_slope_inter(1, 0)
        header.write_to(stream)
        voxels = np.asarray(image.dataobj).ravel(order="F").view(np.uint8)
        for first in range(0, len(voxels), CHUNK_BYTES):
            stream.write(voxels[first : first + CHUNK_BYTES].data)


def _open_warp(path: Path) -> tuple[Any, Grid]:
    if not path.is_file():
        raise InputError(f"{path}: no such file; register again to make it")
    with reading(str(path)):
        image: Any = nib.load(path, mmap=False)
        shape, intent = image.shape, int(image.header["intent_code"])
        dim = shape[-1]
        if len(shape) != 5 or shape[3] != 1 or dim not in (2, 3) or intent != VECTOR_INTENT:
            raise InputError(
                f"{path}: has shape {shape} and intent {intent}, but an ANTs warp is X×Y×Z×1×3 "
                f"with intent {VECTOR_INTENT}; tools disagree on the signs of any other kind"
            )
        return image, place(str(path), shape[:dim], image.affine)[0]


def warp_grid(path: Path) -> Grid:
    """From the header alone."""
    return _open_warp(path)[1]


def read_warp(path: Path) -> tuple[np.ndarray, Grid]:
    """(d, *grid.shape) RAS displacements from an ANTs warp file."""
    image, grid = _open_warp(path)
    dim = image.shape[-1]
    with reading(str(path)):
        vectors = read_voxels(image, path).reshape((*grid.shape, dim), order="F")
    vectors = np.require(vectors, np.float32, "W")
    vectors *= lps.flip(dim)
    return np.moveaxis(vectors, -1, 0), grid
