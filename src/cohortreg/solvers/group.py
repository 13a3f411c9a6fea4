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

    def _masked(self, reference: Scan) -> Scan:
        return reference if self.case.mask is None else reference.masked(self.case.mask)

    @cached_property
    def scans(self) -> list[Scan]:
        """The masked reference, then the moving scans."""
        return [self._masked(self.reference), *self.moving]

    @cached_property
    def on_one_scale(self) -> list[Scan]:
        """The same for scans of one contrast, all in the first moving scan's window."""
        images = self.case.reference, *self.case.moving.values()
        reference, *moving = (Scan(image, self.device, self.moving[0].window) for image in images)
        return [self._masked(reference), *moving]
