"""Optimisers and their schedule."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from cohortreg.config.learning import Training
from cohortreg.networks.network import Turn

MOMENTUM = 0.95
# The quintic of Jordan et al. 2024, which drives singular values toward one in five rounds.
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
COOL_SHARE = 0.4


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with all its singular values near one."""
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum. Torch's own uses bfloat16, which is 20 times slower on a CPU."""

    def __init__(self, kernels: Iterable[nn.Parameter]) -> None:
        super().__init__(kernels, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for kernel in group["params"]:
                if not (state := self.state[kernel]):
                    state["momentum"] = torch.zeros_like(kernel)
                ahead = kernel.grad.lerp(
                    state["momentum"].lerp_(kernel.grad, 1 - MOMENTUM), MOMENTUM
                )
                update = orthogonalised(ahead.flatten(1))
                # Scaled to the size of Adam's updates, so that both take one learning rate.
                size = 0.2 * max(update.shape) ** 0.5
                kernel.sub_(update.view(kernel.shape), alpha=group["lr"] * size)


def make_optimisers(turn: Turn, training: Training) -> list[torch.optim.Optimizer]:
    """Muon takes the hidden kernels if it is asked for, and Adam all else."""
    kernels: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for module in turn.modules:
        for name, parameter in module.named_parameters():
            hidden = parameter.ndim > 2 and "head" not in name.split(".")
            (kernels if hidden and training.optimiser == "muon" else others).append(parameter)
    adam = torch.optim.Adam(others, fused=True)
    return [adam, Muon(kernels)] if kernels else [adam]


def rate_factor(step: int, steps: int, training: Training, warm_steps: int) -> float:
    if training.schedule == "constant":
        return 1
    if training.schedule == "polynomial":
        return float((1 - step / steps) ** 0.9)
    return min(1, (step + 1) / warm_steps, (1 - step / steps) / COOL_SHARE)
