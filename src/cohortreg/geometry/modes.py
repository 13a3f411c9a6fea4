"""Fields as sums of cosine modes, and the solver that fits them."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor


def cosines_at(fractions: np.ndarray, count: int) -> np.ndarray:
    """(positions, modes): cosines with a mean square of one, at positions between 0 and 1."""
    modes = np.arange(count)
    return np.cos(np.pi * np.outer(fractions, modes)) * np.where(modes, 2**0.5, 1)


def cosine_modes(size: int) -> np.ndarray:
    """(size, modes), with orthogonal columns."""
    return cosines_at((np.arange(size) + 0.5) / size, size)


def conjugate_gradient(
    multiply: Callable[[Tensor], Tensor], target: Tensor, diagonal: Tensor, steps: int
) -> Tensor:
    """Approach x with `multiply(x) = target`, in a fixed number of preconditioned steps."""
    solution, residual = torch.zeros_like(target), target.clone()
    direction = residual / diagonal
    size = (residual * direction).sum()
    for _ in range(steps):
        product = multiply(direction)
        length = size / ((direction * product).sum() + 1e-30)
        solution.addcmul_(direction, length)
        residual.addcmul_(product, length, value=-1)
        scaled = residual / diagonal
        size, previous = (residual * scaled).sum(), size
        direction = scaled.addcmul_(direction, size / (previous + 1e-30))
    return solution
