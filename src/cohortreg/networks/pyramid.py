"""`pyramid-net`: warp learned features, predict a smooth residual, and repeat on a finer level.

Each contrast has an encoder of its own, which turns it into features that all contrasts share, and
says how far each voxel can be trusted. The residual is the smooth field that best brings every
contrast's features to their weighted mean. Since that last layer is least squares, the encoders
need learn only what tissues look like, and not what motion looks like.
"""

import math
from collections.abc import Iterator
from functools import lru_cache, reduce

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cohortreg.cohort import Cohort
from cohortreg.config.learning import PATCH_MULTIPLE, Training
from cohortreg.geometry.modes import conjugate_gradient, cosines_at
from cohortreg.geometry.separable import along_axes, as_tensor, block_means
from cohortreg.networks.batch import Batch, warp_moving
from cohortreg.networks.gmm_coregnet import WithMixture
from cohortreg.networks.lessons import TARGET_STRIDE, Lesson, inside
from cohortreg.networks.unet import Convolution, activate, channels_last

WIDTHS = (8, 16, 16, 16)
FEATURES = 4
# The level of each round; level n has voxels 2^n times as wide.
ROUNDS = (3, 3, 2, 2, 1, 1, 0, 0)
# In voxels: the side of a cell, over which evidence is summed; half the shortest wave; and how far
# the modes reach past the image, where their slope is held at zero.
CELL, HALF_WAVE, MARGIN = 4, 6, 8
SOLVER_STEPS = 12
# Under so many entries, one product with the whole basis is faster than one for each axis.
SMALL_BASIS = 2**17
# These few numbers have far to go at the learning rate that suits the kernels.
PACE = 10
TILE = {2: 512, 3: 112}


@lru_cache(maxsize=64)
def _basis(shape: tuple[int, ...], stride: int, device: torch.device) -> list[Tensor]:
    """For each axis, the modes at the middle of each run of `stride` voxels."""
    spans = [(np.arange(stride / 2, n, stride) + MARGIN, n + 2 * MARGIN) for n in shape]
    return [as_tensor(cosines_at(at / n, math.ceil(n / HALF_WAVE)), device) for at, n in spans]


@lru_cache(maxsize=16)
def _squared_frequency(
    shape: tuple[int, ...], spacing: tuple[float, ...], device: torch.device
) -> Tensor:
    """Of each mode, in radians for the narrowest side of a voxel."""
    spans = [n + 2 * MARGIN for n in shape]
    along = [
        np.pi * np.arange(math.ceil(n / HALF_WAVE)) / n * min(spacing) / step
        for n, step in zip(spans, spacing, strict=True)
    ]
    return as_tensor(sum(k**2 for k in np.meshgrid(*along, indexing="ij")), device)


def smooth_solution(
    pull: Tensor, stiffness: Tensor, modes: Tensor, precision: Tensor, basis: list[Tensor]
) -> Tensor:
    """The change of the modes that minimises a quadratic on the cells, and their own energy.

    Args:
        pull: (batch, components, cells), the quadratic's gradient.
        stiffness: (batch, components, components, cells), its curvature.
        modes: (batch, components, *counts).
    """
    if len(basis) > 1 and math.prod(matrix.numel() for matrix in basis) < SMALL_BASIS:
        whole = [reduce(torch.kron, basis)]
        return smooth_solution(
            pull, stiffness, modes.flatten(2), precision.flatten(), whole
        ).view_as(modes)
    adjoint, cells = [matrix.T for matrix in basis], [len(matrix) for matrix in basis]

    def to_modes(by_cell: Tensor) -> Tensor:
        return along_axes(by_cell.unflatten(-1, cells), adjoint)

    def times(change: Tensor) -> Tensor:
        shift = along_axes(change, basis).flatten(2)
        return torch.addcmul(to_modes((stiffness * shift[:, None]).sum(2)), change, precision)

    @torch.no_grad()
    def solve(target: Tensor) -> Tensor:
        return conjugate_gradient(times, target, diagonal, SOLVER_STEPS)

    own = stiffness.detach().diagonal(dim1=1, dim2=2).mT.unflatten(-1, cells)
    diagonal = along_axes(own, [matrix**2 for matrix in adjoint]) + precision.detach()
    downhill = -torch.addcmul(to_modes(pull), modes, precision)
    change = solve(downhill)
    if not downhill.requires_grad:
        return change
    # The gradient of a solution is another solution, so the solver's steps need not be recorded.
    residual = downhill - times(change)
    residual.register_hook(solve)
    return change + (residual - residual.detach())


class ContrastEncoder(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        pairs = zip((1, *WIDTHS), WIDTHS, strict=False)
        self.levels = nn.ModuleList(
            nn.ModuleList([Convolution(dim, a, b), Convolution(dim, b, b)]) for a, b in pairs
        )
        self.head = nn.ModuleList(Convolution(dim, width, FEATURES + 1, size=1) for width in WIDTHS)
        self._halve = functional.avg_pool3d if dim == 3 else functional.avg_pool2d

    def forward(self, values: Tensor) -> list[Tensor]:
        """For each level, (batch, features + 1, *shape); the last channel is the trust's logit."""
        found: list[Tensor] = []
        for level, head in zip(self.levels, self.head, strict=True):
            values = self._halve(values, 2) if found else values
            for layer in level.children():
                values = activate(layer(channels_last(values)))
            found.append(head(values).float())
        return found


class PyramidNet(WithMixture):
    checks, warm_steps = 6, 5

    def __init__(self, cohort: Cohort, training: Training) -> None:
        super().__init__(cohort, training)
        self.encoders = nn.ModuleList(ContrastEncoder(self.dim) for _ in cohort.contrasts)
        # Alike at first, so that a feature starts out meaning the same in every contrast.
        for encoder in self.encoders:
            encoder.load_state_dict(self.encoders[0].state_dict())
        self.log_weights = nn.Parameter(torch.zeros(len(ROUNDS) * self.contrasts, FEATURES))
        self.log_smoothness = nn.Parameter(torch.zeros(3))

    def tile(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """It knows nothing of where its input ends, so any size will do."""
        return tuple(min(TILE[self.dim], size + -size % PATCH_MULTIPLE) for size in shape)

    def _precision(self, shape: tuple[int, ...]) -> Tensor:
        """Of each mode, for a Matérn field of learned amplitude, length and smoothness."""
        amplitude, length, order = (PACE * self.log_smoothness).exp()
        squared = _squared_frequency(shape, tuple(self.cohort.spacing_mm), amplitude.device)
        log_power = (
            -(4 * order + self.dim / 2) * (squared * (12 * length) ** 2 / (8 * order)).log1p()
        )
        share = log_power.flatten().softmax(0).view_as(squared)
        return 1 / ((2 * amplitude) ** 2 * share + 1e-9)

    def _evidence(self, warped: Tensor, turn: int) -> tuple[Tensor, Tensor]:
        """Gradient and curvature, by cell, of the features' weighted spread around their mean."""
        shape, run = warped.shape[3:], max(CELL >> ROUNDS[turn], 1)
        averages = block_means(shape, run, warped.device)

        def by_cell(values: Tensor) -> Tensor:
            return (along_axes(values, averages) if run > 1 else values).flatten(-self.dim)

        features, trust = warped.split([FEATURES, 1], dim=2)
        scale = (PACE * self.log_weights).exp().view(-1, self.contrasts, FEATURES)[turn]
        weights = trust * scale.view(*scale.shape, *[1] * self.dim)
        mean = (weights * features).sum(1) / (weights.sum(1) + 1e-4)
        slopes = torch.stack(torch.gradient(mean, dim=tuple(range(-self.dim, 0))), 2)
        residuals = weights[:, 1:] * (features[:, 1:] - mean[:, None])
        pull = by_cell((residuals[:, :, :, None] * slopes[:, None]).sum(2)) * 2 ** ROUNDS[turn]

        shares = by_cell(trust) * scale[..., None]
        coupling = -shares[:, 1:, None] * (shares[:, 1:] / (shares.sum(1, True) + 1e-4))[:, None]
        coupling = coupling + shares[:, 1:].movedim(1, -1).diag_embed(dim1=1, dim2=2)
        structure = by_cell(slopes[:, :, :, None] * slopes[:, :, None])
        stiffness = (coupling[:, :, None, :, None] * structure.movedim(1, 3)[:, None, :, None]).sum(
            5
        )
        return 4 * pull.flatten(1, 2), 4 * stiffness.flatten(3, 4).flatten(1, 2)

    def _rounds(self, images: Tensor, valid: Tensor) -> Iterator[Tensor]:
        """The (batch, moving, d, *counts) modes after each round."""
        shape, device = tuple(images.shape[2:]), images.device
        with self.precision(device):
            scans = self.standardised(images).split(1, dim=1)
            encoded = [encoder(scan) for encoder, scan in zip(self.encoders, scans, strict=True)]
        pyramid = []
        for level, outputs in enumerate(zip(*encoded, strict=True)):
            features, logits = torch.stack(outputs, 1).split([FEATURES, 1], dim=2)
            shown = along_axes(valid, block_means(shape, 2**level, device)) if level else valid
            pyramid.append(torch.cat([features, logits.sigmoid() * shown[:, :, None]], 2))
        precision = self._precision(shape)
        modes = images.new_zeros(len(images), self.contrasts - 1, self.dim, *precision.shape)
        for turn, level in enumerate(ROUNDS):
            modes = modes.detach()
            shifts = along_axes(modes / 2**level, _basis(shape, 2**level, device))
            features, trust = warp_moving(pyramid[level], shifts).split([FEATURES, 1], dim=2)
            seen = torch.cat([torch.ones_like(trust[:, :1]), inside(shifts)[:, :, None]], 1)
            evidence = self._evidence(torch.cat([features, trust * seen], 2), turn)
            basis = _basis(shape, max(CELL, 2**level), device)
            change = smooth_solution(*evidence, modes.flatten(1, 2), precision, basis)
            modes = modes + change.view_as(modes)
            yield modes

    def forward(self, images: Tensor, valid: Tensor | None = None) -> Tensor:
        """`valid` is like `images`: 0 where a scan has no data, and all over for a missing one."""
        *_, modes = self._rounds(images, torch.ones_like(images) if valid is None else valid)
        return along_axes(modes, _basis(tuple(images.shape[2:]), 1, images.device))

    def losses(self, batch: Batch, turn: int | None = None) -> dict[str, Tensor]:
        assert isinstance(batch, Lesson)
        shape, device = tuple(batch.images.shape[2:]), batch.images.device
        rounds = list(self._rounds(batch.images, batch.valid))
        misses = (
            along_axes(torch.stack(rounds), _basis(shape, TARGET_STRIDE, device)) - batch.target
        )
        distances = (misses.square().sum(3) + 0.05**2).sqrt() * batch.importance
        errors = distances.flatten(1).sum(1) / batch.importance.sum().clamp(min=1e-6)
        terms = {"error": errors[-1], "earlier error": errors[:-1].mean()}
        if len(self.cohort.structures) > 1:
            warped = warp_moving(batch.images, along_axes(rounds[-1], _basis(shape, 1, device)))
            judged = (batch.valid.flatten(2).amax(2).amin(1) > 0) & (batch.shares.amax(1) < 1)
            membership = batch.sampled(batch.membership) * judged[:, None, None]
            found, _ = self.mixture_losses(batch.sampled(warped), membership, batch.shares)
            terms["mixture"] = torch.stack([*found.values()]).sum()
        return terms
