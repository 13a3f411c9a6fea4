"""What a similarity measure takes and gives."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor


@dataclass(frozen=True)
class Samples:
    """All contrasts at the same points, which come in small patches.

    Attributes:
        values: (patches, 1 + moving, points) in [0, 1]; the reference is first.
        slopes: (patches, moving, d, points), the spatial gradient of each moving image.
        weights: like `values`; zero outside an image's field of view or the mask.
    """

    values: Tensor
    slopes: Tensor
    weights: Tensor

    def evidence(self, slope: Tensor, curvature: Tensor) -> "Evidence":
        """From a cost's (patches, moving, 1, points) derivatives by each moving intensity alone."""
        patches, moving, dim, _ = self.slopes.shape
        blocks = (self.slopes * curvature) @ self.slopes.mT
        separate = blocks.new_zeros(patches, moving, dim, moving, dim)
        separate.diagonal(dim1=1, dim2=3).copy_(blocks.permute(0, 2, 3, 1))
        gradient = (self.slopes * slope).sum(-1).flatten(1)
        return Evidence(gradient, separate.view(patches, moving * dim, moving * dim))


@dataclass(frozen=True)
class Evidence:
    """Each patch's cost as a quadratic in the shifts of all moving images.

    Attributes:
        gradient: (patches, moving * d).
        curvature: (patches, moving * d, moving * d), positive semi-definite.
    """

    gradient: Tensor
    curvature: Tensor

    def __add__(self, other: Self) -> Self:
        return type(self)(self.gradient + other.gradient, self.curvature + other.curvature)

    def in_terms_of(self, matrix: Tensor) -> Self:
        """The same cost for new shifts s, where the present shifts are `matrix @ s`."""
        half = (self.curvature @ matrix).mT
        return type(self)(self.gradient @ matrix, half @ matrix)
