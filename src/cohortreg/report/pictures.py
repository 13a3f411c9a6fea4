"""Pictures of one registration, in three planes, in radiological orientation."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image as Picture
from PIL import ImageDraw

from cohortreg.geometry.grid import Grid, map_points
from cohortreg.geometry.image import Image, LabelMap
from cohortreg.geometry.jacobian import jacobian
from cohortreg.geometry.resample import resample
from cohortreg.geometry.sampling import grid_points
from cohortreg.geometry.separable import blur
from cohortreg.geometry.transforms import Transform
from cohortreg.report.colours import HEAT, SHRINK_GROW

PIXELS = 280
CONTOUR = (255, 140, 0)
GRID_LINE = (70, 220, 255)
GRID_LINES_ACROSS = 22


@dataclass(frozen=True)
class View:
    """One plane: a grid whose last two axes are the rows and columns of a picture."""

    grid: Grid
    left: str
    right: str


def make_views(region: Grid, focus: Grid) -> list[View]:
    """Axial, coronal and sagittal planes of a region with canonical axes, through `focus`."""
    pixel = region.extent.max() / (PIXELS if region.dim == 3 else 1.6 * PIXELS)
    fine = region.resized(np.ceil(region.extent / pixel).clip(2))
    fine = fine.subgrid(np.array(fine.shape) - 1, -1, fine.shape)  # down, backward and leftward
    if region.dim == 2:
        return [View(fine, "R", "L")]
    index = map_points(fine.world_to_index, focus.centre)
    index[2] -= 0.06 * focus.extent[2] / pixel  # the midline itself shows mostly a gap
    views = []
    for axis, sides in enumerate(("RL", "RL", "AP")):
        across = np.arange(3) == axis
        plane = fine.subgrid(index * across, 1, np.where(across, 1, fine.shape))
        views.append(View(plane.permuted(np.argsort(~across, kind="stable").tolist()), *sides))
    return views


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(values.shape[-2:])


def grey_planes(
    image: Image, views: Sequence[View], transform: Transform | None
) -> list[np.ndarray]:
    """Intensities in [0, 1], in a window taken from the whole image."""
    sample = image.values.ravel(order="K")[:: 1 + image.grid.size // 50_000]
    sample = sample[np.isfinite(sample)]
    low, high = np.percentile(sample, [0.5, 99.7]) if len(sample) else (0, 1)
    planes = [_flat(resample(image, view.grid, transform, np.nan).values) for view in views]
    return [np.nan_to_num((plane - low) / (high - low or 1)).clip(0, 1) for plane in planes]


def edges(plane: np.ndarray) -> np.ndarray:
    """Thin lines along the strongest edges: the ridges of the gradient's length."""
    # Half equalised, so that bright fat does not outshine every edge between soft tissues.
    tissue = np.sort(plane[plane > 0.1])
    ranks = np.searchsorted(tissue, plane) / max(len(tissue), 1)
    smooth = blur(torch.from_numpy((plane + 0.5 * ranks).astype(np.float32)), [2.0, 2.0]).numpy()
    down, right = np.gradient(smooth)
    length = np.hypot(down, right)
    sector = np.rint(np.arctan2(down, right) * 4 / np.pi).astype(int) % 4
    ridge = np.zeros(plane.shape, bool)
    for number, step in enumerate(np.array([(0, 1), (1, 1), (1, 0), (1, -1)])):
        ahead, behind = (np.roll(length, sign * step, (0, 1)) for sign in (1, -1))
        ridge |= (sector == number) & (length > ahead) & (length >= behind)
    strong = length > 0.3 * np.percentile(length, 99)
    return ridge & strong & (length > np.percentile(length, 75))


def borders(ids: np.ndarray) -> np.ndarray:
    """Pixels that differ from the one above or to the left."""
    across = np.diff(ids, axis=1, prepend=ids[:, :1]) != 0
    return across | (np.diff(ids, axis=0, prepend=ids[:1]) != 0)


def overlay(grey: np.ndarray, lines: np.ndarray, colour: tuple[int, int, int]) -> np.ndarray:
    shades = 255 * grey[..., None]
    return np.where(lines[..., None], 0.2 * shades + 0.8 * np.array(colour), shades)


def colour_map(values: np.ndarray, stops: Sequence[tuple[int, int, int]]) -> np.ndarray:
    """Values in [0, 1] as RGB."""
    positions = np.linspace(0, 1, len(stops))
    return np.stack([np.interp(values, positions, channel) for channel in np.transpose(stops)], -1)


def strip(panels: Sequence[np.ndarray], views: Sequence[View]) -> bytes:
    """The planes side by side, with their sides marked, as a JPEG."""
    height, margin = max(len(panel) for panel in panels), 14
    width = sum(panel.shape[1] + 2 * margin for panel in panels)
    picture, left = Picture.new("RGB", (width, height)), margin
    draw = ImageDraw.Draw(picture)
    for panel, view in zip(panels, views, strict=True):
        picture.paste(Picture.fromarray(panel.astype(np.uint8)), (left, (height - len(panel)) // 2))
        right = left + panel.shape[1]
        for letter, x in ((view.left, left - 6), (view.right, right + 6)):
            draw.text((x, height / 2), letter, fill=(230, 230, 230), anchor="mm", font_size=13)
        left = right + 2 * margin
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=82, subsampling=0)
    return buffer.getvalue()


class Album:
    """Draws each moving scan under the contours of one reference."""

    def __init__(self, reference: Image, labels: LabelMap | None, views: Sequence[View]) -> None:
        self._views = views
        self._reference = grey_planes(reference, views, None)
        if labels is None:
            self._contours = [edges(plane) for plane in self._reference]
        else:
            self._contours = [borders(_flat(resample(labels, v.grid).values)) for v in views]

    def _with_contours(self, planes: Sequence[np.ndarray]) -> bytes:
        panels = [overlay(p, c, CONTOUR) for p, c in zip(planes, self._contours, strict=True)]
        return strip(panels, self._views)

    def reference(self) -> bytes:
        return self._with_contours(self._reference)

    def moving(
        self, image: Image, transform: Transform, largest_mm: float
    ) -> Iterator[tuple[str, bytes]]:
        """Pictures by kind. Those of the deformation leave out the linear part."""
        yield "before", self._with_contours(grey_planes(image, self._views, None))
        yield "after", self._with_contours(grey_planes(image, self._views, transform))
        if largest_mm < 1e-3:
            return
        maps: dict[str, list[np.ndarray]] = {"grid": [], "displacement": [], "jacobian": []}
        for view, grey in zip(self._views, self._reference, strict=True):
            # One more row, column and plane, for the differences.
            grid = view.grid.subgrid(0, 1, np.add(view.grid.shape, 1))
            deformation = transform.deformation(grid)
            inner = (slice(None), *[slice(0, -1)] * grid.dim)
            moved = (grid_points(grid) + deformation)[inner].movedim(0, -1).numpy()
            cells = map_points(grid.world_to_index, moved)[..., -2:] // (PIXELS / GRID_LINES_ACROSS)
            lines = borders(_flat(cells[..., 0])) | borders(_flat(cells[..., 1]))
            maps["grid"].append(overlay(0.8 * grey, lines, GRID_LINE))
            length = _flat(deformation[inner].square().sum(0).sqrt().numpy())
            doublings = np.log2(_flat(jacobian(deformation, grid).numpy()).clip(1e-3))
            anatomy = (0.45 + 0.55 * grey**0.4)[..., None]
            maps["displacement"].append(colour_map(length / largest_mm, HEAT) * anatomy)
            maps["jacobian"].append(colour_map((doublings + 1) / 2, SHRINK_GROW) * anatomy)
        yield from ((kind, strip(panels, self._views)) for kind, panels in maps.items())
