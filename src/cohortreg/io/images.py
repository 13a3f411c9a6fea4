"""Read images, label maps and masks, and refuse those that cannot be used."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from nibabel.spatialimages import SpatialImage

from cohortreg import layout
from cohortreg.errors import InputError
from cohortreg.geometry.image import Image, LabelMap
from cohortreg.io import nibabel_formats
from cohortreg.io.stored import Stored, reading

Source = str | os.PathLike[str] | SpatialImage
# Label maps that went through a scaled integer type come back this far from whole numbers.
LABEL_ROUNDING = 0.05


def source_path(source: Source) -> Path | None:
    """The file that a source names, or that a nibabel image came from."""
    if isinstance(source, SpatialImage):
        return Path(name) if (name := source.get_filename()) else None
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected a path or a nibabel image, not {type(source).__name__}")
    return Path(source)


def open_image(source: Source, role: str = "the image") -> Stored:
    """Read the header alone. `role` names an image that has no file."""
    path = source_path(source)
    if isinstance(source, SpatialImage):
        return nibabel_formats.describe(source, str(path or role))
    assert path is not None
    if not path.exists():
        raise InputError(f"{path}: no such file; check the path")
    name = path.name.lower()
    with reading(str(path)):
        if name.endswith(layout.NIBABEL_SUFFIXES):
            return nibabel_formats.open_file(path)
        if path.is_dir() or name.endswith(layout.ITK_SUFFIXES):
            from cohortreg.io import itk_formats  # slow to import, and NIfTI does not need it

            return (itk_formats.open_series if path.is_dir() else itk_formats.open_file)(path)
    raise InputError(f"{path}: not a known format; use one of {' '.join(layout.IMAGE_SUFFIXES)}")


def read_values(stored: Stored) -> np.ndarray:
    """One real number for each voxel."""
    with reading(stored.source):
        values = stored.read()
    if values.dtype.kind == "c":
        raise InputError(f"{stored.source}: holds complex numbers; save their magnitude instead")
    if values.size > stored.grid.size:
        if np.ptp(values, axis=-1).any():
            raise InputError(f"{stored.source}: holds colours or vectors; save one channel as grey")
        values = values[..., 0]
    return values.reshape(stored.grid.shape, order="F")


def as_image(stored: Stored, values: np.ndarray) -> Image:
    return Image(values.astype(np.float32, copy=False), stored.grid, stored.source, stored.notes)


def as_labels(stored: Stored, values: np.ndarray) -> LabelMap:
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), 0, values)
        between = ~(np.abs(values - (whole := values.round())) <= LABEL_ROUNDING)
        if between.any():
            raise InputError(
                f"{stored.source}: holds {values[between][0]:g}, but labels are whole numbers; "
                "resample label maps by nearest neighbour"
            )
        values = whole
    low, high = int(values.min()), int(values.max())
    kinds = np.uint8, np.int16, np.int32, np.int64
    kind = next((k for k in kinds if np.iinfo(k).min <= low and high <= np.iinfo(k).max), None)
    if kind is None:
        raise InputError(f"{stored.source}: holds {high:g}, which is no label; is it a scan?")
    return LabelMap(values.astype(kind), stored.grid, stored.source, stored.notes)


def read_scan(stored: Stored) -> Image:
    """An image to register: it must show something."""
    image = as_image(stored, read_values(stored))
    low, high = image.values.min(), image.values.max()
    if not np.isfinite([low, high]).all():
        finite = image.values[np.isfinite(image.values)]
        low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
        note = f"{image.grid.size - finite.size:,} voxels are NaN or infinite, and were left out"
        image = replace(image, notes=(*image.notes, note))
    if low == high:
        raise InputError(
            f"{image.source}: every voxel is the same; check that it is the right file"
        )
    return image


def read_labels(stored: Stored) -> LabelMap:
    return as_labels(stored, read_values(stored))


def read_mask(stored: Stored) -> LabelMap:
    """Voxels above zero; of a probability map, those above one half."""
    values = np.nan_to_num(read_values(stored))
    inside = values > (0.5 * values.max() if 0 < values.max() <= 1 else 0)
    if not inside.any():
        raise InputError(f"{stored.source}: the mask is empty; mark the voxels to use with 1")
    return LabelMap(inside.astype(np.uint8), stored.grid, stored.source, stored.notes)


def looks_like_labels(values: np.ndarray) -> bool:
    """Whole numbers that are constant in patches, or very few, as no scan's intensities are."""
    values = np.nan_to_num(values)
    if values.dtype.kind == "f" and np.abs(values - values.round()).max() > LABEL_ROUNDING:
        return False
    values = values.round() if values.dtype.kind == "f" else values
    marked = values != np.median(values.ravel(order="K")[::17])
    if len(np.unique(values[marked])) <= 16 or marked.mean() < 0.001:
        return bool(values.any())
    shares = []
    for axis in np.flatnonzero(np.array(values.shape) > 8):
        along, inside = np.moveaxis(values, axis, 0), np.moveaxis(marked, axis, 0)
        shares.append((along[1:] == along[:-1])[inside[1:]].mean())
    return bool(shares and np.median(shares) > 0.35)
