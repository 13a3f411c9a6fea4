"""The fields of `joint`, under a deformation prior and with a robust data term."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cohortreg.geometry.grid import Grid
from cohortreg.geometry.separable import along_axes
from cohortreg.similarity.samples import Evidence
from cohortreg.solvers.fields import DAMPING, LONGEST_STEP, Fields, surprises
from cohortreg.solvers.levels import Level
from cohortreg.solvers.patches import Patches
from cohortreg.solvers.spectrum import GENTLE

# A patch that pulls this many times as hard as the others, in variance, counts half.
OUTLIER = 9.0
# In control spacings: the least remainder, so that a new subject can always differ a little.
LEAST_REMAINDER = 0.01


class GuidedFields(Fields):
    """Each field is its prior's mean, plus weighted components, plus a smooth remainder."""

    def __init__(
        self,
        lattice: Grid,
        means: Sequence[Tensor],
        components: Sequence[Tensor],
        remainder: float,
        device: torch.device,
    ) -> None:
        """For each moving scan, RAS coefficients: (d, *lattice.shape), and (rank, d, ...)."""
        amplitude = max(remainder / lattice.spacing.min(), LEAST_REMAINDER)
        super().__init__(lattice, len(means), device, GENTLE._replace(amplitude=amplitude))
        self._components = [self.as_modes(own) for own in components]
        self._weights = [torch.zeros(len(own), device=device) for own in components]
        self._expected = self.as_modes(torch.stack([*means]))
        self.modes = self._expected.clone()

    def _trust(self, evidence: Evidence, level: Level) -> Tensor:
        if level.difference_term:  # it knows its own noise, and its own outliers
            return torch.ones_like(evidence.gradient[:, 0]) / level.distrust
        trust = super()._trust(evidence, level)
        surprise, _ = surprises(evidence, self.lattice.dim)
        return trust / (1 + surprise.amax(1) * trust * level.distrust / OUTLIER)

    def _advance(self, gradient: Tensor, curvature: Tensor, patches: Patches, level: Level) -> None:
        """The components move first, so that the remainder takes only what they cannot."""
        basis, dim = self._basis(patches.cells), self.lattice.dim
        for number, components in enumerate(self._components):
            own, weights = slice(number * dim, (number + 1) * dim), self._weights[number]
            shifts = along_axes(components, basis).flatten(2)
            pulls = sum(shifts[:, axis, None] * curvature[own][axis, own] for axis in range(dim))
            assert isinstance(pulls, Tensor)
            hessian = shifts.flatten(1) @ pulls.flatten(1).T + torch.diag(torch.ones_like(weights))
            downhill = -shifts.flatten(1) @ gradient[own].flatten() - weights
            change = torch.linalg.solve_ex(hessian, downhill).result
            moved = torch.tensordot(change, shifts, 1)
            longest = moved[:, patches.active].square().sum(0).max().sqrt()
            share = (LONGEST_STEP * level.reach / longest).clamp(max=DAMPING)
            weights += share * change
            for modes in (self.modes, self._expected):
                modes[number] += torch.tensordot(share * change, components, 1)
            gradient = gradient + (curvature[:, own] * share * moved).sum(1)
        super()._advance(gradient, curvature, patches, level)
