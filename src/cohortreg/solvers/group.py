"""A case, ready for the solvers."""

from functools import cached_property

import torch

from cohortreg.case import Case
from cohortreg.solvers.scan import Scan


class Group:
    """Normalises each scan once, for the method and for the checks that follow it."""

    def __init__(self, case: Case, device: torch.device) -> None:
        self.case, self.device = case, device

    @cached_property
    def reference(self) -> Scan:
        """The whole reference, whatever the mask."""
        return Scan(self.case.reference, self.device)

    @cached_property
    def moving(self) -> list[Scan]:
        return [Scan(image, self.device) for image in self.case.moving.values()]

    @cached_property
    def scans(self) -> list[Scan]:
        """The masked reference, then the moving scans."""
        mask = self.case.mask
        return [self.reference if mask is None else self.reference.masked(mask), *self.moving]
