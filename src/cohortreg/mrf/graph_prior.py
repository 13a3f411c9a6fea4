"""The deformation prior of Glocker et al. 2009 on one lattice: Eq. 2–6, and its costs, 12–14."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from cohortreg.mrf.densities import CHUNK, Mixtures, divergences, fit_mixtures

# As shares of the control spacing: the least deviation of any density, and the one that is assumed
# for a point that never moves, which is a pixel on the paper's lattice.
FLOOR, STATIC = 0.02, 1 / 8
# All pairs of centres are edges, so past this many the penalty is doubled.
MOST_CLUSTERS = 96


def _norms(vectors: Tensor) -> Tensor:
    return vectors.square().sum(-1, keepdim=True).sqrt_()


def graph_of(centre_of: np.ndarray) -> np.ndarray:
    """(edges, 2): each other point with its centre (Eq. 4), then all pairs of centres (Eq. 5)."""
    others = np.flatnonzero(centre_of != np.arange(len(centre_of)))
    pairs = np.reshape([*itertools.combinations(np.unique(centre_of), 2)], (-1, 2))
    return np.concatenate([np.stack([others, centre_of[others]], 1), pairs]).astype(int)


def find_clusters(fields: Tensor, spacing: float, penalty: float) -> np.ndarray:
    """Each point's centre (Eq. 2), for a penalty in units of the median divergence."""
    from cohortreg.mrf.clustering import cluster  # brings numba, which joint-prior does not need

    marginals = fit_mixtures(fields, FLOOR * spacing)
    static = fields.std(1).amax(1) < 1e-3 * spacing
    marginals.covariances[static] = (STATIC * spacing) ** 2 * torch.eye(fields.shape[2]).double()
    distances = divergences(marginals).numpy()
    stride = 1 + len(distances) // 1000
    # Points that never move are all alike, and may be most of them.
    unlike = (sample := distances[::stride, ::stride])[sample > 1e-9]
    price = penalty * (float(np.median(unlike)) if len(unlike) else 1.0)
    while len(np.unique(centre_of := cluster(distances, price))) > MOST_CLUSTERS:
        price *= 2
    return centre_of


@dataclass(frozen=True)
class GraphPrior:
    """Densities on the graph of a clustering.

    Attributes:
        centre_of: for each control point.
        norms, vectors: for each edge, of the length of the relative displacement, and of itself.
        anchors: for each centre, of its own displacement.
    """

    centre_of: np.ndarray
    norms: Mixtures
    vectors: Mixtures
    anchors: Mixtures

    @classmethod
    def learn(cls, fields: Tensor, spacing: float, penalty: float) -> Self:
        """From (points, examples, d) displacements of control points `spacing` apart."""
        centre_of = find_clusters(fields, spacing, penalty)
        first, second = graph_of(centre_of).T
        relative = fields[first] - fields[second]
        samples = _norms(relative), relative, fields[np.unique(centre_of)]
        return cls(centre_of, *(fit_mixtures(x, FLOOR * spacing) for x in samples))

    @cached_property
    def edges(self) -> np.ndarray:
        return graph_of(self.centre_of)

    def costs(
        self, present: np.ndarray, moves: np.ndarray, as_vectors: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Unary costs, the edges and a table for each (Eq. 12–13).

        Args:
            present: (points, d), the displacements so far.
            moves: (labels, d).
            as_vectors: judge the relative displacement, not its length, and anchor the centres.
        """
        edges, count = self.edges, len(moves)
        # Many pairs of labels differ by the same step.
        differences = (moves[:, None] - moves).reshape(count**2, -1).round(9)
        steps, step_of = map(torch.from_numpy, np.unique(differences, axis=0, return_inverse=True))
        apart = torch.from_numpy(present[edges[:, 0]] - present[edges[:, 1]])
        tables, piece = torch.empty(len(edges), len(steps)), CHUNK // (16 * len(steps))
        for rows in (slice(first, first + piece) for first in range(0, len(edges), piece)):
            if as_vectors:
                # Moving the densities, not the points, lets all edges share one set of points.
                densities = self.vectors[rows]
                moved = replace(densities, means=densities.means - apart[rows, None])
                tables[rows] = -moved.log_density(steps)
            else:
                relative = (apart[rows, :, None] + steps.T.contiguous()).mT
                tables[rows] = -self.norms[rows].log_density(_norms(relative))
        unary, centres = np.zeros((len(present), count)), np.unique(self.centre_of)
        if as_vectors:
            places = torch.from_numpy(present[centres, None] + moves)
            unary[centres] = -self.anchors.log_density(places).numpy()
        return (
            unary,
            edges,
            tables.index_select(1, step_of.flatten()).view(-1, count, count).numpy(),
        )
