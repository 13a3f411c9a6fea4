"""`gmm-coregnet`, `voxelmorph` and `x-coreg`: a linear stage, then a trained network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from cohortreg.config.runs import Settings
from cohortreg.geometry.transforms import Dense
from cohortreg.io.archive import remembered
from cohortreg.io.model import read_model, read_weights
from cohortreg.methods.linear import linear_stage
from cohortreg.networks.batch import unit_range
from cohortreg.networks.catalogue import make_network
from cohortreg.networks.network import Network
from cohortreg.networks.tiles import predict
from cohortreg.progress import Progress
from cohortreg.solvers.group import Group
from cohortreg.solvers.stack import Stack, stack_case


@remembered
def load_network(path: Path, device: torch.device) -> Network:
    model = read_model(path)
    network = make_network(model.method, model.cohort, model.training)
    network.load_state_dict({k: torch.from_numpy(v) for k, v in read_weights(path).items()})
    return network.to(device).eval()


@dataclass(frozen=True)
class Stacked:
    """A case as its network takes it. Lists follow the case's moving scans.

    Attributes:
        images: (contrasts, *shape) in [0, 1]; zero for a contrast that the case lacks.
        channels: where each moving scan is in `images`.
    """

    network: Network
    stack: Stack
    images: torch.Tensor
    channels: list[int]
    linears: list[np.ndarray]

    @classmethod
    def of(cls, group: Group, settings: Settings, progress: Progress) -> Self:
        assert settings.model is not None
        network = load_network(Path(settings.model), group.device)
        linears, cohort = linear_stage(group, settings, progress), network.cohort
        channels = cohort.channels(list(group.case.moving))
        stack = stack_case(group.case, linears, cohort.spacing_mm)
        images = stack.images.new_zeros(len(cohort.contrasts), *stack.grid.shape)
        images[[0, *channels]] = stack.images
        return cls(network, stack, unit_range(images, cohort.ceilings), channels, linears)


def register(group: Group, settings: Settings, progress: Progress) -> list[Dense]:
    stacked = Stacked.of(group, settings, progress)
    progress("Deforming", 0, 1)
    fields = predict(stacked.network, stacked.images)
    progress("Deforming", 1, 1)
    return [
        stacked.stack.transform(fields[channel - 1], linear)
        for channel, linear in zip(stacked.channels, stacked.linears, strict=True)
    ]
