"""NRRD, MetaImage, DICOM, PNG and TIFF, through SimpleITK."""

from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from cohortreg.errors import InputError
from cohortreg.io import lps
from cohortreg.io.stored import Stored, place

COLOUR_CHANNELS = {1: 1, 2: 1, 3: 3, 4: 3}  # the last of 2 or 4 is transparency


def _header(path: Path | str) -> Any:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _affine(header: Any) -> np.ndarray:
    found = lps.affine_from_itk(header.GetOrigin(), header.GetSpacing(), header.GetDirection())
    dim, affine = min(header.GetDimension(), 3), np.eye(4)
    affine[:dim, :dim], affine[:dim, 3] = found[:dim, :dim], found[:dim, -1]
    return affine


def _voxels(image: Any) -> np.ndarray:
    values = sitk.GetArrayFromImage(image)
    channels = image.GetNumberOfComponentsPerPixel()
    if channels == 1:
        return values.T
    return np.moveaxis(values[..., : COLOUR_CHANNELS[channels]].T, 0, -1)


def open_file(path: Path) -> Stored:
    header = _header(path)
    channels = header.GetNumberOfComponents()
    series = () if channels in COLOUR_CHANNELS else (1, channels)
    grid, notes = place(str(path), (*header.GetSize(), *series), _affine(header))
    return Stored(str(path), grid, lambda: _voxels(header.Execute()), notes, path)


def open_series(folder: Path) -> Stored:
    """The one DICOM series in a folder, placed by the positions of its slices."""
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    series = sitk.ImageSeriesReader.GetGDCMSeriesIDs(str(folder))
    if len(series) != 1:
        raise InputError(
            f"{folder}: holds {len(series)} DICOM series; name an image file, "
            "or a folder with one series"
        )
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), series[0])
    if len(files) == 1:
        return open_file(Path(files[0]))
    headers = [_header(file) for file in files]
    affine = _affine(headers[0])
    steps = np.diff([_affine(header)[:3, 3] for header in headers], axis=0)
    affine[:3, 2] = steps.mean(axis=0)
    if np.linalg.norm(steps - affine[:3, 2], axis=1).max() >= 0.1 * np.linalg.norm(affine[:3, 2]):
        raise InputError(
            f"{folder}: its slices are not evenly spaced, so some are missing or it holds several "
            "volumes; complete it, or convert one volume to NIfTI"
        )
    grid, notes = place(str(folder), (*headers[0].GetSize()[:2], len(files)), affine)
    return Stored(
        str(folder), grid, lambda: _voxels(sitk.ReadImage(files, sitk.sitkFloat32)), notes, folder
    )
