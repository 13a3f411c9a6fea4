"""The BrainWeb groups of Li et al. 2024: one slice of one anatomy, under random deformations."""

import gzip
import shutil
import urllib.parse
import urllib.request
from functools import cache
from pathlib import Path

import numpy as np

from cohortreg import layout
from cohortreg.data.misalign import misalign_group, random_ffd
from cohortreg.data.simulated import SimulatedSubject
from cohortreg.errors import InputError, first_line
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.image import Image, LabelMap
from cohortreg.geometry.plane import IN_PLANE
from cohortreg.geometry.resample import resample
from cohortreg.io.atomic import atomic_file
from cohortreg.io.images import open_image, read_labels, read_scan

# The pattern of each file's name, and what the site calls the volume.
VOLUMES = {
    "T1": ("t1*", "T1 ICBM normal 1mm pn3 rf20"),
    "T2": ("t2*", "T2 ICBM normal 1mm pn3 rf20"),
    "PD": ("pd*", "PD ICBM normal 1mm pn3 rf20"),
    "phantom": ("*crisp*", "phantom_1.0mm_normal_crisp"),
}
# The phantom's glial matter lines the ventricles, and looks like grey matter in every contrast.
GLIAL, GREY, WHITE = 8, 2, 3
SHAPE = (160, 192)
CONTROL_SPACING_MM = (45, 54)
LEVELS_MM = (5, 10, 15, 20)
# The law of the amplitudes is unpublished. This share of a level gives an unregistered Dice of 63.
REACH = 0.6


def download(site: str, folder: Path) -> None:
    """Fetch the four volumes as MINC files."""
    for _, alias in VOLUMES.values():
        form = {
            "do_download_alias": alias,
            "format_value": "minc",
            "zip_value": "gnuzip",
            "download_for_real": "[Start download!]",
        }
        path = folder / f"{alias.lower().replace(' ', '_')}.mnc"
        try:
            with (
                urllib.request.urlopen(site, urllib.parse.urlencode(form).encode(), 120) as reply,
                atomic_file(path) as partial,
                partial.open("wb") as file,
            ):
                shutil.copyfileobj(gzip.GzipFile(fileobj=reply), file)
        except (OSError, EOFError) as error:
            raise InputError(
                f"{site}: did not give {alias} ({first_line(error)}); "
                "download BrainWeb by hand, and name its folder"
            ) from None


def _find(folder: Path, pattern: str) -> Path:
    files = [file for file in folder.iterdir() if file.name.lower().endswith(layout.IMAGE_SUFFIXES)]
    found = [file for file in files if Path(file.name.lower()).match(pattern)]
    if len(found) != 1:
        raise InputError(f"{folder}: holds {len(found)} images named {pattern}; it needs one")
    return found[0]


@cache
def middle_slice(folder: Path) -> tuple[dict[str, Image], LabelMap]:
    """The axial slice through the middle, in [0, 1] and without scalp, and its three tissues."""
    *files, phantom = (open_image(_find(folder, pattern)) for pattern, _ in VOLUMES.values())
    volumes = [read_scan(file).canonical() for file in files]
    space, middle = volumes[0].grid, volumes[0].grid.shape[0] // 2
    plane = space.subgrid([middle, 0, 0], 1, [1, *space.shape[1:]]).reversed()
    grid = Grid(plane.shape[:2], plane.affine[IN_PLANE][:, IN_PLANE])
    tissues = resample(read_labels(phantom), plane).values[..., 0]
    tissues = np.where(tissues == GLIAL, GREY, tissues * (tissues <= WHITE)).astype(np.uint8)
    scans = {}
    for name, volume in zip(VOLUMES, volumes, strict=False):
        values = resample(volume, plane).values[..., 0] * (tissues > 0)
        scans[name] = Image(values / values.max(), grid)
    return scans, LabelMap(tissues, grid)


def simulate_subject(folder: Path, number: int, rng: np.random.Generator) -> SimulatedSubject:
    """The four levels of misalignment take turns, so every split has each equally often."""
    scans, labels = middle_slice(folder)
    grid = labels.grid.subgrid(np.subtract(labels.grid.shape, SHAPE) // 2, 1, SHAPE)
    reach = REACH * LEVELS_MM[number % len(LEVELS_MM)]
    ffds = [random_ffd(grid, CONTROL_SPACING_MM, reach, rng) for _ in scans]
    return misalign_group(scans, labels, grid, ffds)
