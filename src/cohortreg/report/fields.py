"""Planes and 2D fields, as in the figures of Glocker et al. 2009."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb


def show(axis: Axes, plane: np.ndarray, title: str = "", **window: object) -> None:
    """An (x, y) plane, or (x, y, 3) colours, with y upward."""
    axis.imshow(plane.swapaxes(0, 1), "gray", origin="lower", **window)  # type: ignore[arg-type]
    axis.set(title=title, xticks=[], yticks=[], frame_on=False)


def outline(axis: Axes, level_set: np.ndarray, colour: str) -> None:
    axis.contour(level_set.T, [0], colors=[colour], linewidths=1)


def arrows(axis: Axes, field: np.ndarray, stride: int = 5) -> None:
    x, y = np.indices(field.shape[1:])[:, ::stride, ::stride]
    shifts = field[:, ::stride, ::stride]
    axis.quiver(x, y, *shifts, color="C3", angles="xy", scale_units="xy", scale=1, minlength=0)


def field_colours(field: np.ndarray, longest: float) -> np.ndarray:
    """A (2, x, y) field's direction as hue, and its length as saturation."""
    hue = np.arctan2(field[1], field[0]) / (2 * np.pi) % 1
    length = (np.hypot(*field) / longest).clip(0, 1)
    return hsv_to_rgb(np.stack([hue, length, np.ones_like(hue)], -1))
