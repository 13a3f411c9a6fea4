"""A registration, and all that can be done with it."""

import os
from pathlib import Path
from typing import Literal, get_args

import nibabel as nib
import numpy as np
import torch
from numpy.typing import ArrayLike

from cohortreg import layout
from cohortreg.errors import InputError
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.image import Raster
from cohortreg.geometry.inverse import invert, invert_points
from cohortreg.geometry.resample import resample
from cohortreg.geometry.separable import as_tensor
from cohortreg.geometry.transforms import Dense, Transform
from cohortreg.io import images
from cohortreg.io.nifti import image_to_nifti, read_warp, warp_to_nifti
from cohortreg.io.record import Record, grid_from_record, read_record

Kind = Literal["auto", "image", "labels"]


class Registration:
    """One transform for each moving scan, with diagnostics and provenance.

    A method's `name` picks a moving scan, and may be left out if there is only one.

    Attributes:
        record: the content of `registration.json`.
    """

    def __init__(
        self, record: Record, transforms: dict[str, Transform], folder: Path | None = None
    ):
        self.record, self._transforms, self._folder = record, transforms, folder
        self._inverses: dict[str, Transform] = {}

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Registration":
        """Open what `register` wrote. Warps are read as they are needed."""
        return Registration(read_record(Path(folder)), {}, Path(folder))

    def __repr__(self) -> str:
        return f"<Registration of {', '.join(self.names)}: {self.status}>"

    @property
    def names(self) -> list[str]:
        return list(self.record["moving"])

    @property
    def status(self) -> str:
        """`ok`, or `check` if someone should look at the pictures."""
        return str(self.record["status"])

    @property
    def reason(self) -> str:
        return str(self.record["reason"])

    @property
    def grid(self) -> Grid:
        """The reference's."""
        return grid_from_record(self.record["reference"]["grid"])

    def choose(self, name: str | None) -> str:
        if name is None and len(self.names) == 1:
            return self.names[0]
        if name not in self.names:
            problem = "name a moving scan" if name is None else f"{name} is not a moving scan here"
            raise InputError(f"{problem}; choose from {', '.join(self.names)}")
        return name

    def moving_grid(self, name: str | None = None) -> Grid:
        return grid_from_record(self.record["moving"][self.choose(name)]["grid"])

    def diagnostics(self, name: str | None = None) -> dict[str, float]:
        return dict(self.record["moving"][self.choose(name)]["diagnostics"])

    def linear(self, name: str | None = None) -> np.ndarray:
        """The rigid or affine part: a homogeneous matrix from reference to moving RAS mm."""
        return np.array(self.record["moving"][self.choose(name)]["linear"])

    def _read(self, path: Path, grid: Grid, linear: np.ndarray) -> Dense:
        vectors, found = read_warp(path)
        if not found.matches(grid):
            raise InputError(f"{path}: is not on the grid in {layout.RECORD}; register again")
        return Dense(grid, torch.from_numpy(vectors), linear)

    def transform(self, name: str | None = None) -> Transform:
        """From reference points to moving points."""
        name = self.choose(name)
        if name not in self._transforms:
            assert self._folder is not None
            path = self._folder / layout.warp_file(name)
            self._transforms[name] = self._read(path, self.grid, self.linear(name))
        return self._transforms[name]

    def inverse_transform(self, name: str | None = None) -> Transform:
        """From moving points to reference points."""
        name = self.choose(name)
        if name not in self._inverses:
            grid = self.moving_grid(name)
            path = self._folder and self._folder / layout.inverse_warp_file(name)
            if path and path.exists():
                self._inverses[name] = self._read(path, grid, np.linalg.inv(self.linear(name)))
            else:
                self._inverses[name] = invert(self.transform(name), grid)
        return self._inverses[name]

    def _toward(self, name: str | None, inverse: bool) -> tuple[Grid, Transform]:
        if inverse:
            return self.moving_grid(name), self.inverse_transform(name)
        return self.grid, self.transform(name)

    def warp(self, name: str | None = None, inverse: bool = False) -> nib.Nifti1Image:
        """The total transform as an ANTs warp: on the reference's grid, or the moving scan's."""
        grid, transform = self._toward(name, inverse)
        return warp_to_nifti(transform.displacement(grid.reversed()).numpy(), grid)

    def aligned(self, name: str | None = None) -> nib.Nifti1Image:
        """The moving scan on the reference's grid, with its intensity scale."""
        assert self._folder is not None
        path = self._folder / layout.aligned_file(self.choose(name))
        if not path.exists():
            raise InputError(f"{path}: was not written; pass the moving scan to apply instead")
        return nib.Nifti1Image.from_filename(path)

    def apply(
        self,
        image: images.Source,
        name: str | None = None,
        inverse: bool = False,
        kind: Kind = "auto",
    ) -> nib.Nifti1Image:
        """Carry an image from a moving scan's space to the reference's grid, or back.

        Args:
            image: on any grid, placed by its header.
            kind: `labels` takes the nearest voxel and keeps ids; `auto` tells by the values.
        """
        if kind not in get_args(Kind):
            raise InputError(f"kind is {kind!r}, but should be auto, image or labels")
        stored = images.open_image(image)
        grid, transform = self._toward(name, inverse)
        if stored.grid.dim < grid.dim and 1 in grid.shape:
            stored = stored.as_volume()
        if stored.grid.dim != grid.dim:
            raise InputError(
                f"{stored.source}: is {stored.grid.dim}D, but the registration is {grid.dim}D"
            )
        values = images.read_values(stored)
        raster: Raster
        if kind == "labels" or (kind == "auto" and images.looks_like_labels(values)):
            raster = images.as_labels(stored, values)
        else:
            raster = images.as_image(stored, values)
        carried = resample(raster, grid, transform)
        if raster.values.any() and not carried.values.any():
            home = "the reference" if inverse else self.choose(name)
            raise InputError(
                f"{stored.source}: all of it is out of view; it must be in the space of {home}"
            )
        return image_to_nifti(carried)

    def apply_points(
        self, points: ArrayLike, name: str | None = None, inverse: bool = False
    ) -> np.ndarray:
        """Carry (n, d) points in RAS mm from a moving scan to the reference, or back."""
        given, dim = np.asarray(points, dtype=float), self.grid.dim
        if given.shape[-1:] != (dim,) or not np.isfinite(given).all():
            raise InputError(
                f"points must be finite and (n, {dim}); these have shape {given.shape}"
            )
        transform, flat = self.transform(name), as_tensor(given.reshape(-1, dim).T, "cpu")
        tolerance = float(self.grid.spacing.min()) / 1000
        moved = transform(flat) if inverse else invert_points(transform, flat, tolerance)
        return moved.numpy().T.astype(float).reshape(given.shape)
