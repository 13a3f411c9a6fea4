"""What a network knows about the cohort that it was made for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cohortreg import layout
from cohortreg.errors import InputError, raise_together


def _words(name: str) -> str:
    return " ".join(["", *re.findall(r"[^\W_]+", name.casefold()), ""])


def contrast_of(contrasts: Sequence[str], name: str) -> str | None:
    """The one contrast that a scan's name gives: `T2` for `t2`, `study1_T2` or `sub-1_T2w`."""
    if exact := [c for c in contrasts if name in (c, layout.safe_name(c))]:
        return exact[0]
    found = [c for c in contrasts if re.search(f"{_words(c)[:-1]}w? ", _words(name))]
    # `T1_post` holds the word `T1` too, and means the longer one.
    found = [c for c in found if not any(c != o and _words(c) in _words(o) for o in found)]
    return found[0] if len(found) == 1 else None


@dataclass(frozen=True)
class Cohort:
    """Measured on the training subjects. Lists follow the contrasts, with the reference first.

    Attributes:
        spacing_mm: of the voxels that the network sees, along superior, anterior and right.
        shape: holds the largest subject, in those voxels.
        ceilings: the intensity that becomes 1, as a multiple of a scan's typical intensity.
        means, deviations: of the intensities in [0, 1], by which a network standardises them.
        structures: the label ids, in the order of the mixture's components.
    """

    contrasts: list[str]
    spacing_mm: list[float]
    shape: list[int]
    ceilings: list[float]
    means: list[float]
    deviations: list[float]
    structures: list[int]

    @property
    def dim(self) -> int:
        return len(self.spacing_mm)

    def channels(self, names: Sequence[str], complete: bool = False) -> list[int]:
        """The network's channel for each of a subject's moving scans."""
        reference, *moving = self.contrasts
        found = {name: contrast_of(self.contrasts, name) for name in names}
        known = f"the model aligns {', '.join(moving)} to {reference}"
        raise_together(
            [
                f"{name}: is not a moving contrast that the model knows; {known}. "
                f"If it is one of those, say which, as in {moving[0]}=FILE"
                for name, contrast in found.items()
                if contrast not in moving
            ]
        )
        for contrast in moving:
            if (count := list(found.values()).count(contrast)) > 1 or count < complete:
                raise InputError(f"{count} scans are {contrast}, but {known}; give one of each")
        return [self.contrasts.index(str(found[name])) for name in names]
