"""A labelling problem (Glocker et al. 2009, Eq. 9), and its solution."""

from dataclasses import dataclass

import numpy as np

from cohortreg.mrf.fastpd import fastpd


@dataclass(frozen=True)
class Problem:
    """Costs on nodes and on edges.

    Attributes:
        unary: (nodes, labels).
        edges: (edges, 2) nodes.
        tables: (tables, labels, labels), by the labels of an edge's first and second node.
        table_of: (edges,), since edges may share one.
    """

    unary: np.ndarray
    edges: np.ndarray
    tables: np.ndarray
    table_of: np.ndarray

    def energy(self, labels: np.ndarray) -> float:
        pairwise = self.tables[self.table_of, *labels[self.edges].T].sum(dtype=float)
        return float(self.unary[np.arange(len(labels)), labels].sum(dtype=float) + pairwise)

    def solve(self, eliminate: bool = True) -> np.ndarray:
        """Labels whose energy is no higher than if all were 0.

        Args:
            eliminate: first minimise out, exactly, each node that is the first of its only edge.
        """
        degrees = np.bincount(self.edges.ravel(), minlength=len(self.unary))
        hanging = (degrees[self.edges[:, 0]] == 1) & eliminate
        leaves, stems = self.edges[hanging].T
        costs = self.unary[leaves, :, None] + self.tables[self.table_of[hanging]]
        unary = self.unary.astype(float)
        np.add.at(unary, stems, costs.min(1))
        kept = np.setdiff1d(np.arange(len(unary)), leaves)
        used, table_of = np.unique(self.table_of[~hanging], return_inverse=True)
        edges, labels = kept.searchsorted(self.edges[~hanging]), np.zeros(len(unary), int)
        labels[kept] = fastpd(unary[kept], edges, self.tables[used], table_of, labels[kept])
        labels[leaves] = costs[np.arange(len(leaves)), :, labels[stems]].argmin(1)
        return labels
