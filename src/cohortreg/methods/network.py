"""`gmm-coregnet`, `voxelmorph` and `x-coreg`: a linear stage, then a trained network."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import torch

from cohortreg.config import Settings
from cohortreg.geometry.transforms import Dense
from cohortreg.io.model import read_model, read_weights
from cohortreg.methods.linear import linear_stage
from cohortreg.networks.batch import unit_range
from cohortreg.networks.catalogue import make_network
from cohortreg.networks.network import Network
from cohortreg.networks.tiles import predict
from cohortreg.progress import Progress
from cohortreg.solvers.group import Group
from cohortreg.solvers.stack import stack_case


@lru_cache(maxsize=2)
def _load(path: Path, modified: int, device: torch.device) -> Network:
    model = read_model(path)
    network = make_network(model.method, model.cohort, model.training)
    network.load_state_dict({k: torch.from_numpy(v) for k, v in read_weights(path).items()})
    return network.to(device).eval()


def load_network(path: Path, device: torch.device) -> Network:
    """Kept for the next subject, unless the file has changed."""
    return _load(path.absolute(), path.stat().st_mtime_ns, device)


def register(group: Group, settings: Settings, progress: Progress) -> list[Dense]:
    assert settings.model is not None
    case, network = group.case, load_network(Path(settings.model), group.device)
    linears = dict(zip(case.moving, linear_stage(group, settings, progress), strict=True))
    names = network.cohort.ordered(list(case.moving))
    ordered = replace(case, moving={name: case.moving[name] for name in names})
    progress("Deforming", 0, 1)
    stack = stack_case(ordered, [linears[name] for name in names], network.cohort.spacing_mm)
    fields = predict(network, unit_range(stack.images, network.cohort.ceilings))
    progress("Deforming", 1, 1)
    return [stack.transform(fields[names.index(name)], linears[name]) for name in case.moving]
