"""Run a network on a stack of any size, in bounded memory.

A U-Net learns where the border of its input is, and errs by voxels on an input of another size.
So it is shown tiles of the size that it was trained on, and their answers are blended.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohortreg.networks.network import Learner, Network

LEAST_OVERLAP = 1 / 3
# A tile that is nowhere brighter than this holds only air, and does not move.
AIR = 0.06


def _starts(size: int, side: int) -> list[int]:
    spare = max(size - side, 0)
    count = 1 + math.ceil(spare / (side * (1 - LEAST_OVERLAP)))
    return [round(start) for start in np.linspace(0, spare, count)]


@torch.no_grad()
def blend(network: Learner, inputs: Sequence[Tensor], leading: Sequence[int]) -> Tensor:
    """The network's (*leading, *shape) output for (contrasts, *shape) inputs, on the CPU."""
    shape = tuple(inputs[0].shape[1:])
    tile = network.tile(shape)
    padding = [n for size, side in zip(shape, tile, strict=True) for n in (max(side - size, 0), 0)]
    images, *others = (functional.pad(values, padding[::-1]) for values in inputs)
    taper = images.new_ones(())
    for side in tile:
        taper = taper[..., None] * torch.hann_window(side + 2, False, device="cpu")[1:-1]
    output, weights = images.new_zeros(*leading, *images.shape[1:]), torch.zeros_like(images[0])
    for corner in itertools.product(*map(_starts, shape, tile)):
        window: tuple[Any, ...] = (
            ...,
            *(slice(c, c + side) for c, side in zip(corner, tile, strict=True)),
        )
        weights[window] += taper
        if images[window].max() > AIR:
            pieces = (x[None][window].to(network.moments.device) for x in (images, *others))
            output[window].addcmul_(network(*pieces)[0].cpu(), taper)
    inner: tuple[Any, ...] = (..., *map(slice, shape))
    return output.div_(weights)[inner].contiguous()


def predict(network: Network, images: Tensor, *others: Tensor) -> Tensor:
    """(contrasts, *shape) in [0, 1] as (contrasts − 1, d, *shape) shifts in voxels."""
    return blend(network, [images, *others], [len(images) - 1, network.dim])
