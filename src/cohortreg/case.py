"""The scans of one subject."""

from dataclasses import dataclass

from cohortreg.geometry.image import Image, LabelMap


@dataclass(frozen=True)
class Case:
    """What a method may see. It holds no ground truth.

    Attributes:
        moving: by contrast name, each on its own grid.
        labels: of the reference, on its grid.
        mask: the voxels of the reference that count, on its grid.
    """

    reference: Image
    moving: dict[str, Image]
    labels: LabelMap | None = None
    mask: LabelMap | None = None
