"""Endless examples with known answers, from subjects that `joint` has aligned."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from cohortreg.geometry.bspline import basis_matrix
from cohortreg.geometry.sampling import warp
from cohortreg.geometry.separable import along_axes, as_tensor, block_means
from cohortreg.networks.batch import Answer, Batch, Cutter, Example, warp_moving

ANSWER_STRIDE, TARGET_STRIDE = 4, 2
# Of the patches: those that show the subject's own misalignment, those that lack a contrast, and
# those with a rougher field than its own, since a later subject's may be.
AS_SCANNED, INCOMPLETE, ROUGHER = 0.25, 0.1, 0.3
# In voxels: the least and the most that random control points are apart.
SPACINGS = 12, 96
BIAS, BIAS_SPACING, NOISE = 0.08, 48, 0.03
# The variance of a cubic B-spline with independent control points of unit variance, along an axis;
# and its slope's, for a unit spacing.
SPLINE_VARIANCE, SLOPE_VARIANCE = 151 / 315, 2 / 3
# The weight of a voxel in the error: 1 in a labelled structure, this in other anatomy.
UNLABELLED, ANATOMY = 0.03, 0.08


@dataclass(frozen=True)
class Lesson(Batch):
    """A batch with its answer.

    Attributes:
        valid: like `images`; 0 where a scan has no data.
        target: (batch, moving, d, *cells), the right shifts on every `TARGET_STRIDE` voxels.
        importance: (batch, moving, *cells), the weight of each in the error.
    """

    valid: Tensor
    target: Tensor
    importance: Tensor


def inside(shifts: Tensor) -> Tensor:
    """(batch, moving, *shape): 1 where a (batch, moving, d, *shape) shift stays in the image."""
    found = None
    for axis, size in enumerate(shifts.shape[3:]):
        centred = torch.linspace((1 - size) / 2, (size - 1) / 2, size, device=shifts.device)
        place = shifts[:, :, axis] + centred.view(-1, *[1] * (shifts.ndim - 4 - axis))
        within = ((size + 1) / 2 - place.abs()).clamp(0, 1)
        found = within if found is None else found * within
    assert found is not None
    return found


def describe(coefficients: np.ndarray, anatomy: np.ndarray) -> Answer:
    """With the size and the control spacing of the random splines that are most like it."""
    axes = range(2, coefficients.ndim)
    variance = np.square(coefficients[:, :, anatomy]).mean()
    slopes = [np.gradient(coefficients, ANSWER_STRIDE, axis=axis)[:, :, anatomy] for axis in axes]
    spacing = np.sqrt(
        SLOPE_VARIANCE / SPLINE_VARIANCE * variance / (np.square(slopes).mean() + 1e-9)
    )
    return Answer(coefficients, float(np.sqrt(variance)), float(spacing.clip(*SPACINGS)))


class LessonCutter(Cutter):
    """Replaces each patch's own misalignment by a random one, and adds bias and noise."""

    def _spline(self, coefficients: np.ndarray, start: np.ndarray, spacing: float) -> Tensor:
        """On the patch, whose first voxel is `start` control spacings into the lattice."""
        controls = coefficients.shape[-len(self.shape) :]
        matrices = [
            as_tensor(basis_matrix(first + np.arange(size) / spacing, count), self.device)
            for first, size, count in zip(start, self.shape, controls, strict=True)
        ]
        return along_axes(as_tensor(coefficients, self.device), matrices)

    def _random(self, channels: Sequence[int], spacing: float, rng: np.random.Generator) -> Tensor:
        """Smooth fields of unit variance."""
        controls = [int(size / spacing) + 5 for size in self.shape]
        coefficients = rng.normal(
            0, SPLINE_VARIANCE ** (-len(controls) / 2), [*channels, *controls]
        )
        return self._spline(coefficients, rng.uniform(1, 2, len(controls)), spacing)

    def _lesson(self, example: Example, rng: np.random.Generator) -> list[Tensor]:
        """Each part of a `Lesson` but the sample, for one patch."""
        assert example.answer is not None
        answer, corner, dim = example.answer, self.corner(example, rng), len(self.shape)
        images, membership, shares = self.patch(example, corner.tolist())
        counted = membership.sum(0, keepdim=True)
        valid = counted.repeat(len(images), *[1] * dim)
        right = self._spline(answer.coefficients, corner / ANSWER_STRIDE, ANSWER_STRIDE)

        coarse = partial(
            along_axes, matrices=block_means(tuple(self.shape), TARGET_STRIDE, self.device)
        )
        target = known = coarse(right)
        if rng.random() > AS_SCANNED:
            size = max(answer.size, 0.5) * rng.uniform(0.2, 1.6)
            spacing = answer.spacing * rng.uniform(0.75, 1.3)
            if rng.random() < ROUGHER:
                spacing = min(spacing, SPACINGS[0] * rng.uniform(1, 2))
            fresh = self._random(right.shape[:2], spacing, rng)
            push = torch.add(right, fresh, alpha=size)[None]
            images, valid = warp_moving(torch.stack([images, valid], 1)[None], push)[0].unbind(1)
            valid[1:] *= inside(push)[0]
            pushed = coarse(push[0])
            for _ in range(8):
                target = target.lerp(known - warp(pushed, target / TARGET_STRIDE), 0.8)
            generator = torch.Generator(self.device).manual_seed(int(rng.integers(2**31)))
            noise = torch.randn(images.shape, generator=generator, device=self.device)
            noise *= as_tensor(rng.uniform(0, NOISE, [len(images), *[1] * dim]), self.device)
            gain = (BIAS * rng.random() * self._random([len(images)], BIAS_SPACING, rng)).exp()
            # A background that was masked away has no noise.
            images = (images * gain + noise * (images > 0)).clamp(0, 1)
        if len(images) > 2 and rng.random() < INCOMPLETE:
            valid[rng.integers(1, len(images))].zero_()
        labelled = counted[0]
        if 0 in self.cohort.structures:
            labelled = labelled - membership[self.cohort.structures.index(0)]
        importance = coarse(labelled + UNLABELLED * counted[0] * (images[0] > ANATOMY))
        present = valid[1:].flatten(1).amax(1).view(-1, *[1] * dim)
        return [images, membership, shares, valid, target, importance * present]

    def batch(
        self,
        examples: Sequence[Example],
        rng: np.random.Generator,
        mirror: bool = False,
        jitter: int = 0,
    ) -> Lesson:
        lessons, dim = [], len(self.shape)
        for example in examples:
            parts = self._lesson(example, rng)
            axes = self.mirrored_axes(rng, mirror)
            parts = [part.flip(axes) if part.ndim > dim else part for part in parts]
            for axis in axes:
                parts[-2][:, axis].neg_()
            lessons.append(parts)
        images, membership, shares, *rest = (torch.stack(p) for p in zip(*lessons, strict=True))
        return Lesson(images, membership, shares, self.sample(rng), *rest)
