"""What a network learns from, and how batches are drawn from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cohortreg.cohort import Cohort
from cohortreg.geometry.sampling import warp
from cohortreg.geometry.separable import as_tensor

UNCOUNTED = -1
# Histograms take a tenth of the voxels, but need this many.
FEWEST_SAMPLES = 8192


@dataclass(frozen=True)
class Example:
    """One subject's stack. The arrays may be mapped from disk, and are read a patch at a time.

    Attributes:
        images: (contrasts, *shape), as multiples of each scan's typical intensity.
        classes: the position of each voxel's label in `structures`, or `UNCOUNTED`.
        counts: voxels of each of `structures`.
        centres: (n, d) voxels that are worth centring a patch on.
    """

    images: np.ndarray
    classes: np.ndarray
    structures: list[int]
    counts: list[int]
    centres: np.ndarray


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
    return (images / images.new_tensor(ceilings).view(-1, *[1] * (images.ndim - 1))).clamp_(0, 1)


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
        return corner.astype(int).clip(0, (example.classes.shape - shape).clip(0))

    def patch(self, example: Example, corner: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
        """Images, membership and label shares. Past the example's edge nothing counts."""
        window = tuple(slice(c, c + n) for c, n in zip(corner, self.shape, strict=True))
        images, classes = example.images[:, *window], example.classes[window]
        padding = [(0, n - found) for n, found in zip(self.shape, classes.shape, strict=True)]
        images = np.pad(images, [(0, 0), *padding])
        classes = np.pad(classes, padding, constant_values=UNCOUNTED)
        # A structure that the cohort lacks matches no voxel.
        own = {label: position for position, label in enumerate(example.structures)}
        positions = [own.get(label, UNCOUNTED - 1) for label in self.cohort.structures]
        counts = np.array([example.counts[p] if p >= 0 else 0 for p in positions], np.float32)
        arrays = images, classes, np.array(positions, np.int16), counts / max(counts.sum(), 1)
        values, found, wanted, shares = (
            torch.from_numpy(array).to(self.device, non_blocking=True) for array in arrays
        )
        membership = found == wanted.view(-1, *[1] * found.ndim)
        return unit_range(values.float(), self.cohort.ceilings), membership.float(), shares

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
            axes = [1 + axis for axis in range(len(self.shape)) if mirror and rng.random() < 0.5]
            patches.append((images.flip(axes), membership.flip(axes), shares))
        voxels = int(np.prod(self.shape))
        sample = rng.choice(voxels, min(voxels, max(voxels // 10, FEWEST_SAMPLES)), replace=False)
        images, membership, shares = (torch.stack(part) for part in zip(*patches, strict=True))
        return Batch(images, membership, shares, torch.from_numpy(np.sort(sample)).to(self.device))
