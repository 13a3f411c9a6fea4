"""What a network learns from, and how batches are drawn from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohortreg.cohort import Cohort
from cohortreg.geometry.sampling import warp
from cohortreg.geometry.separable import as_tensor

UNCOUNTED = -1
# Histograms take a tenth of the voxels, but need this many.
FEWEST_SAMPLES = 8192


@dataclass(frozen=True)
class Answer:
    """How `joint` aligned a subject. Lengths are in voxels.

    Attributes:
        coefficients: (moving, d, *lattice), of the splines that it found.
        size: their root mean square along an axis, over the anatomy.
        spacing: of the control points of a random spline that is as smooth.
    """

    coefficients: np.ndarray
    size: float
    spacing: float


@dataclass(frozen=True)
class Example:
    """One subject's stack. The first two may be mapped from disk, or be tensors on a GPU.

    Attributes:
        images: (contrasts, *shape), as multiples of each scan's typical intensity.
        classes: the position of each voxel's label in `structures`, or `UNCOUNTED`.
        counts: voxels of each of `structures`.
        centres: (n, d) voxels that are worth centring a patch on.
    """

    images: Any
    classes: Any
    structures: list[int]
    counts: list[int]
    centres: np.ndarray
    answer: Answer | None = None

    def on(self, device: torch.device) -> Self:
        moved = (torch.tensor(np.asarray(x), device=device) for x in (self.images, self.classes))
        return replace(self, images=next(moved), classes=next(moved))


@dataclass(frozen=True)
class Batch:
    """Patches of one shape.

    Attributes:
        images: (batch, contrasts, *shape) in [0, 1].
        membership: (batch, structures, *shape); one-hot, or all zero where a voxel does not count.
        shares: (batch, structures), each whole subject's label shares.
        sample: flat indices of the voxels that histograms visit.
    """

    images: Tensor
    membership: Tensor
    shares: Tensor
    sample: Tensor

    def sampled(self, values: Tensor) -> Tensor:
        return values.flatten(2).index_select(2, self.sample)


def warp_moving(stack: Tensor, fields: Tensor) -> Tensor:
    """A (batch, contrasts, ..., *shape) stack through (batch, contrasts − 1, d, *shape) fields."""
    moving = stack[:, 1:]
    flat = moving.reshape(fields.shape[0] * fields.shape[1], -1, *fields.shape[3:])
    return torch.cat([stack[:, :1], warp(flat, fields.flatten(0, 1)).view(moving.shape)], 1)


def unit_range(images: Tensor, ceilings: Sequence[float]) -> Tensor:
    """(contrasts, *shape) multiples of the typical intensity, as [0, 1]."""
    scale = as_tensor(ceilings, images.device).view(-1, *[1] * (images.ndim - 1))
    return (images / scale).clamp_(0, 1)


@dataclass(frozen=True)
class Cutter:
    """Cuts patches of one shape out of examples."""

    cohort: Cohort
    shape: tuple[int, ...]
    device: torch.device

    def corner(self, example: Example, rng: np.random.Generator) -> np.ndarray:
        """Of a patch that holds one of the example's centres, anywhere but at its rim."""
        shape = np.array(self.shape)
        corner = rng.choice(example.centres) - (rng.uniform(0.2, 0.8, len(shape)) * shape)
        return corner.astype(int).clip(0, (tuple(example.classes.shape) - shape).clip(0))

    def patch(self, example: Example, corner: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
        """Images, membership and label shares. Past the example's edge nothing counts."""
        window = tuple(slice(c, c + n) for c, n in zip(corner, self.shape, strict=True))
        values, found = self._send(example.images[:, *window]), self._send(example.classes[window])
        spare = [
            n for size, has in zip(self.shape, found.shape, strict=True) for n in (size - has, 0)
        ]
        values = functional.pad(values, spare[::-1])
        found = functional.pad(found, spare[::-1], value=UNCOUNTED)
        # A structure that the cohort lacks matches no voxel.
        own = {label: position for position, label in enumerate(example.structures)}
        positions = [own.get(label, UNCOUNTED - 1) for label in self.cohort.structures]
        counts = np.array([example.counts[p] if p >= 0 else 0 for p in positions], np.float32)
        wanted = self._send(np.array(positions, np.int16))
        shares = self._send(counts / max(counts.sum(), 1))
        membership = found == wanted.view(-1, *[1] * found.ndim)
        return unit_range(values.float(), self.cohort.ceilings), membership.float(), shares

    def mirrored_axes(self, rng: np.random.Generator, mirror: bool) -> list[int]:
        return [axis for axis in range(-len(self.shape), 0) if mirror and rng.random() < 0.5]

    def sample(self, rng: np.random.Generator) -> Tensor:
        voxels = int(np.prod(self.shape))
        chosen = rng.choice(voxels, min(voxels, max(voxels // 10, FEWEST_SAMPLES)), replace=False)
        return self._send(np.sort(chosen))

    def _send(self, values: np.ndarray | Tensor) -> Tensor:
        held = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
        return held.to(self.device, non_blocking=True)

    def batch(
        self,
        examples: Sequence[Example],
        rng: np.random.Generator,
        mirror: bool = False,
        jitter: int = 0,
    ) -> Batch:
        patches = []
        for example in examples:
            images, membership, shares = self.patch(example, self.corner(example, rng).tolist())
            if jitter:
                shifts = rng.integers(-jitter, jitter + 1, (1, len(images) - 1, len(self.shape)))
                fields = as_tensor(shifts, self.device).view(*shifts.shape, *[1] * len(self.shape))
                images = warp_moving(images[None], fields.expand(*shifts.shape, *self.shape))[0]
            axes = self.mirrored_axes(rng, mirror)
            patches.append((images.flip(axes), membership.flip(axes), shares))
        images, membership, shares = (torch.stack(part) for part in zip(*patches, strict=True))
        return Batch(images, membership, shares, self.sample(rng))
