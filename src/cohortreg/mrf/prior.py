"""How a cohort deforms: a `GraphPrior` for each level, and a Gaussian of low rank."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from dataclasses import fields as parts_of
from typing import Self

import numpy as np
import torch
from torch import Tensor

from cohortreg.geometry.grid import Grid
from cohortreg.mrf.densities import Mixtures
from cohortreg.mrf.graph_prior import GraphPrior

MOST_RANK = 32
FOLDS = 5
DENSITIES = ("norms", "vectors", "anchors")


def _principal(fields: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean of (examples, values), their orthonormal components, and each one's deviation."""
    mean = fields.mean(0)
    _, sizes, components = torch.linalg.svd(fields - mean, full_matrices=False)
    rank = min(len(fields) - 1, MOST_RANK)
    return mean, components[:rank], sizes[:rank] / max(len(fields) - 1, 1) ** 0.5


@dataclass(frozen=True)
class DeformationPrior:
    """Of coefficients in mm along the frame's axes. The Gaussian is on the finest level.

    Attributes:
        graphs: from the coarsest level to the finest.
        mean: (d, *lattice.shape).
        components: (rank, d, *lattice.shape), each as large as its standard deviation.
        remainder: the root mean square of what those missed in fields that they had not seen.
    """

    graphs: list[GraphPrior]
    mean: Tensor
    components: Tensor
    remainder: float

    @classmethod
    def learn(cls, fields: Sequence[Tensor], lattices: Sequence[Grid], penalty: float) -> Self:
        """From (examples, d, *lattice.shape) coefficients for each level."""
        graphs = [
            GraphPrior.learn(level.flatten(2).permute(2, 0, 1), lattice.spacing.min(), penalty)
            for level, lattice in zip(fields, lattices, strict=True)
        ]
        flat, shape, missed = fields[-1].flatten(1), fields[-1].shape[1:], []
        fold_of = torch.arange(len(flat)) % FOLDS
        for fold in fold_of.unique():
            mean, components, _ = _principal(flat[fold_of != fold])
            unseen = flat[fold_of == fold] - mean
            missed.append(unseen - unseen @ components.T @ components)
        mean, components, sizes = _principal(flat)
        remainder = float(np.sqrt(torch.cat(missed).square().mean().item()))
        return cls(
            graphs, mean.view(shape), (sizes[:, None] * components).view(-1, *shape), remainder
        )

    def arrays(self) -> dict[str, np.ndarray]:
        found = {"mean": self.mean.numpy(), "components": self.components.numpy()}
        for level, graph in enumerate(self.graphs):
            found[f"{level}/centre_of"] = graph.centre_of
            for kind in DENSITIES:
                parts = vars(getattr(graph, kind)).items()
                found |= {f"{level}/{kind}/{name}": values.numpy() for name, values in parts}
        return found | {"remainder": np.array(self.remainder)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        def densities(where: str) -> Mixtures:
            return Mixtures(
                *(torch.from_numpy(arrays[f"{where}/{x.name}"]) for x in parts_of(Mixtures))
            )

        graphs = [
            GraphPrior(arrays[f"{n}/centre_of"], *(densities(f"{n}/{kind}") for kind in DENSITIES))
            for n in range(sum(name.endswith("centre_of") for name in arrays))
        ]
        mean, components = (torch.from_numpy(arrays[name]) for name in ("mean", "components"))
        return cls(graphs, mean, components, float(arrays["remainder"]))
