"""Figures through matplotlib's objects, so that a caller's pyplot state is left alone."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from cohortreg.io.atomic import atomic_file

# Users' names are text, not mathematics.
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@contextmanager
def panels(
    paths: Iterable[Path], rows: int, columns: int, width: float, height: float
) -> Iterator[tuple[Figure, np.ndarray]]:
    """A figure and its (rows, columns) axes, each of so many inches, saved when they are drawn."""
    with matplotlib.rc_context(STYLE):
        figure = Figure((columns * width, rows * height + 0.5), layout="constrained")
        yield figure, figure.subplots(rows, columns, squeeze=False)
        for path in paths:
            with atomic_file(path) as partial:
                figure.savefig(partial, dpi=130, bbox_inches="tight")


def structure_colour(label: int) -> str:
    return f"C{label - 1}" if label > 0 else "grey"
