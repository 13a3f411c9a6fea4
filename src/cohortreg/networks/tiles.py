"""Run a network on a stack of any size, in bounded memory.

A U-Net learns where the border of its input is, and errs by voxels on an input of another size.
So it is shown tiles of the size that it was trained on, and their answers are blended.
"""

import itertools
import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohortreg.networks.network import Network

LEAST_OVERLAP = 1 / 3
# A tile that is nowhere brighter than this holds only air, and does not move.
AIR = 0.06


def _starts(size: int, side: int) -> list[int]:
    spare = max(size - side, 0)
    count = 1 + math.ceil(spare / (side * (1 - LEAST_OVERLAP)))
    return [round(start) for start in np.linspace(0, spare, count)]


@torch.no_grad()
def predict(network: Network, images: Tensor) -> Tensor:
    """(contrasts, *shape) in [0, 1] as (contrasts − 1, d, *shape) shifts in voxels, on the CPU."""
    shape, patch = images.shape[1:], network.patch
    padding = [n for size, side in zip(shape, patch, strict=True) for n in (max(side - size, 0), 0)]
    images = functional.pad(images, padding[::-1])
    taper = images.new_ones(())
    for side in patch:
        taper = taper[..., None] * torch.hann_window(side + 2, False, device="cpu")[1:-1]
    fields = images.new_zeros(len(images) - 1, len(shape), *images.shape[1:])
    weights = torch.zeros_like(images[0])
    for corner in itertools.product(*map(_starts, shape, patch)):
        window = tuple(slice(c, c + side) for c, side in zip(corner, patch, strict=True))
        weights[window] += taper
        if (tile := images[None, :, *window]).max() > AIR:
            found = network(tile.to(network.moments.device))[0].cpu()
            fields[:, :, *window].addcmul_(found, taper)
    return fields.div_(weights)[:, :, *map(slice, shape)].contiguous()
