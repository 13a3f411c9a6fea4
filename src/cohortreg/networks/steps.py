"""One step's loss and gradients, computed as they come or replayed from a CUDA graph."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cohortreg.networks.batch import Batch
from cohortreg.networks.network import Learner

WARM_UPS = 3


@dataclass(frozen=True)
class Step:
    """Leaves the clipped gradients of one turn on the parameters, and returns the loss."""

    network: Learner
    turn: int

    def __call__(self, batch: Batch) -> Tensor:
        self.network.zero_grad()
        with torch.enable_grad():
            loss = torch.stack([*self.network.losses(batch, self.turn).values()]).sum()
            loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        return loss.detach()


class CapturedStep:
    """A `Step` as one launch. On a small patch, kernels take longer to start than to run."""

    def __init__(self, step: Step, example: Batch) -> None:
        self._batch = type(example)(*(part.clone() for part in vars(example).values()))
        # Libraries allocate and pick their kernels on first use, which a capture does not allow.
        aside = torch.cuda.Stream()
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside):
            for _ in range(WARM_UPS):
                step(self._batch)
        torch.cuda.current_stream().wait_stream(aside)
        self._graph = torch.cuda.CUDAGraph()
        step.network.zero_grad()
        with torch.cuda.graph(self._graph):
            self._loss = step(self._batch)
        self._gradients = [(parameter, parameter.grad) for parameter in step.network.parameters()]

    def __call__(self, batch: Batch) -> Tensor:
        for name, part in vars(batch).items():
            getattr(self._batch, name).copy_(part)
        self._graph.replay()
        # Another turn's graph writes its gradients elsewhere.
        for parameter, gradient in self._gradients:
            parameter.grad = gradient
        return self._loss.clone()
