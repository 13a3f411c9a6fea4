"""A deformation prior's clusters and graphs (Glocker et al. 2009, Fig. 1f–h)."""

from collections.abc import Iterable
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from cohortreg.geometry.bspline import evaluate_on_grid
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.sampling import grid_points, to_world
from cohortreg.methods.prior_mean import load_priors
from cohortreg.mrf.graph_prior import graph_of
from cohortreg.mrf.prior import DeformationPrior
from cohortreg.report.figure import panels

PARTS = ("Clusters", "Edges to centres", "Edges between centres")
STILL = (0.75, 0.75, 0.75, 1)


def draw_graph(axis: Axes, prior: DeformationPrior, lattice: Grid, part: str) -> None:
    """From above; of a volume, the points of the middle plane. Grey clusters hardly move."""
    centre_of = prior.graphs[-1].centre_of
    places = grid_points(lattice).flatten(1).T.numpy()[:, :2]
    x, y = places.T
    centres, number_of = np.unique(centre_of, return_inverse=True)
    motion = (
        (prior.mean.square() + prior.components.square().sum(0)).sum(0).sqrt().flatten().numpy()
    )
    moving = motion[centre_of] > 0.02 * motion.max()
    palette = np.delete(matplotlib.colormaps["tab20"](np.r_[0:20:2, 1:20:2]), [7, 17], axis=0)
    colours = np.where(moving[:, None], palette[number_of % len(palette)], STILL)
    planes = np.arange(lattice.size) // np.prod(lattice.shape[-2:])
    shown = planes == planes.max() // 2
    edges = graph_of(centre_of)
    local = np.arange(len(edges)) < lattice.size - len(centres)
    if part != PARTS[0]:
        chosen = local & shown[edges[:, 0]] if part == PARTS[1] else ~local
        edges = edges[chosen & moving[edges].all(1)]
        tint = (
            colours[edges[:, 0]]
            if part == PARTS[1]
            else [(0.3, 0.3, 0.3, min(1, 100 / (len(edges) + 1)))]
        )
        axis.add_collection(
            LineCollection(places[edges].tolist(), colors=tint, linewidths=0.6, zorder=1)
        )
    axis.scatter(x[shown], y[shown], c=colours[shown], s=14, zorder=2)
    centres = centres[shown[centres] | (part != PARTS[0])]
    axis.scatter(x[centres], y[centres], c=colours[centres], s=60, edgecolors="black", zorder=3)
    axis.set(title=part, aspect="equal", xticks=[], yticks=[], frame_on=False)


def draw_clusters(file: Path, paths: Iterable[Path]) -> None:
    described, priors, _ = load_priors(file)
    lattice = described.frame.lattices(described.frame.grid)[-1]
    with panels(paths, len(priors), 1 + len(PARTS), 2.9, 2.8) as (figure, axes):
        for (mean, *row), name, prior in zip(axes, described.contrasts, priors, strict=True):
            shifts = evaluate_on_grid(to_world(prior.mean, lattice), lattice, lattice)
            middle: tuple[int | slice, ...] = (
                slice(2),
                *[(size - 1) // 2 for size in lattice.shape[:-2]],
            )
            arrows = *grid_points(lattice)[middle].numpy(), *shifts[middle].numpy()
            longest = float(shifts[middle].norm(dim=0).max())
            mean.quiver(
                *arrows, angles="xy", scale_units="xy", scale=(longest or 1) / lattice.spacing.min()
            )
            mean.set(title=f"{name}: mean, up to {longest:.2g} mm", aspect="equal", frame_on=False)
            mean.set(xticks=[], yticks=[])
            for axis, part in zip(row, PARTS, strict=True):
                draw_graph(axis, prior, lattice, part)
        plane = " in the middle axial plane" * (lattice.dim == 3)
        counts = ", ".join(str(levels[-1]) for levels in described.clusters)
        figure.suptitle(
            f"The finest lattice{plane}, with the subject's right on the right; clusters: {counts}"
        )
