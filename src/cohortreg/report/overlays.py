"""The reference's contours over each method's aligned scans (Li et al. 2024, Fig. 2)."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from matplotlib.lines import Line2D

from cohortreg.geometry.image import Image, LabelMap
from cohortreg.report.figure import panels, structure_colour

MARGIN = 4


def view_of(labels: np.ndarray) -> tuple[int | slice, ...]:
    """The box around the labels; in 3D, on the axial slice with most of the small structures."""
    level: tuple[int, ...] = ()
    if labels.ndim == 3:
        areas = np.array([(labels == k).sum((1, 2)) for k in np.unique(labels[labels > 0])])
        level = (int(np.sqrt(areas / areas.sum(1, keepdims=True)).sum(0).argmax()),)
    marked = np.argwhere(labels[level] > 0)
    box = zip((marked.min(0) - MARGIN).clip(0), marked.max(0) + MARGIN + 1, strict=True)
    return (*level, *(slice(first, end) for first, end in box))


def draw_overlays(
    reference: tuple[str, Image],
    labels: LabelMap,
    aligned: Mapping[str, Mapping[str, Image]],
    structures: Mapping[int, str],
    title: str,
    paths: Iterable[Path],
) -> None:
    """A column for each method of `aligned`, and a row for each of its contrasts."""
    labels = labels.canonical()
    view, spacing = view_of(labels.values), labels.grid.spacing[-2:]
    shown, first = labels.values[view], next(iter(aligned.values()))
    present = {
        label: name for label, name in structures.items() if label and (shown == label).any()
    }
    tall = float(np.divide(*(shown.shape * spacing)))
    with panels(paths, len(first), 1 + len(aligned), 1.7, 1.7 * tall + 0.15) as (figure, axes):
        places = [(axes[0, 0], reference[1], reference[1])]
        axes[0, 0].set_title(f"{reference[0]}, the reference")
        for column, (method, scans) in zip(axes.T[1:], aligned.items(), strict=True):
            column[0].set_title(method)
            places += zip(column, scans.values(), first.values(), strict=True)
        for axis, image, scale in places:
            brightest = np.percentile(scale.canonical().values[view], 99.5)
            window = {"vmin": 0, "vmax": brightest, "aspect": spacing[0] / spacing[1]}
            axis.imshow(image.canonical().values[view], "gray", origin="lower", **window)
            # The smallest last: where two structures meet, only one line shows.
            for label in sorted(present, key=lambda label: -(shown == label).sum()):
                axis.contour(
                    shown == label, [0.5], colors=[structure_colour(label)], linewidths=0.6
                )
        for axis, contrast in zip(axes[:, 1], first, strict=True):
            axis.set_ylabel(contrast)
        for axis in axes.flat:
            axis.set(xticks=[], yticks=[], frame_on=False)
        keys = [Line2D([], [], color=structure_colour(label)) for label in present]
        figure.legend(keys, present.values(), loc="outside lower center", ncols=8, frameon=False)
        figure.suptitle(title)
