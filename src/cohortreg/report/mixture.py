"""The intensity prior's components over the voxels that they describe (Li et al. 2024, Fig. 1b)."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.lines import Line2D

from cohortreg.report.figure import panels, structure_colour
from cohortreg.similarity.mixture import SMALLEST_DEVIATION, IntensityPrior

DEVIATIONS = 2


def ellipse(mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """(2, points), at `DEVIATIONS` from the mean, with the floor that the loss adds."""
    angles = np.linspace(0, 2 * np.pi, 80)
    root = np.linalg.cholesky(covariance + SMALLEST_DEVIATION**2 * np.eye(2))
    return mean[:, None] + DEVIATIONS * root @ np.stack([np.cos(angles), np.sin(angles)])


def draw_mixture(
    stages: Mapping[str, tuple[IntensityPrior, Sequence[np.ndarray]]],
    contrasts: Sequence[str],
    structures: Mapping[int, str],
    title: str,
    paths: Iterable[Path],
) -> None:
    """A row for each stage: its prior, and each structure's (contrasts, voxels) intensities."""
    with panels(paths, len(stages), len(contrasts) - 1, 3.0, 2.9) as (figure, axes):
        for row, (stage, (prior, voxels)) in zip(axes, stages.items(), strict=True):
            for moving, axis in enumerate(row, start=1):
                pair = [0, moving]
                for number, label in enumerate(structures):
                    colour = structure_colour(label)
                    axis.scatter(*voxels[number][pair], s=2, color=colour, alpha=0.3, linewidths=0)
                    covariance = prior.covariances[number].numpy()[np.ix_(pair, pair)]
                    axis.plot(*ellipse(prior.means[number].numpy()[pair], covariance), color=colour)
                axis.set(xlabel=contrasts[0], ylabel=contrasts[moving], title=stage)
                axis.set(xlim=(-0.1, 1.1), ylim=(-0.1, 1.1))
        keys = [Line2D([], [], color=structure_colour(label)) for label in structures]
        figure.legend(keys, structures.values(), loc="outside lower center", ncols=6, frameon=False)
        figure.suptitle(f"{title}: the intensity prior, at {DEVIATIONS} deviations")
