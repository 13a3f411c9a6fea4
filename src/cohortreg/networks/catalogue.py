"""The networks by name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from cohortreg.cohort import Cohort
from cohortreg.config.learning import Training
from cohortreg.networks.gmm_coregnet import GmmCoRegNet
from cohortreg.networks.network import Network
from cohortreg.networks.pyramid import PyramidNet
from cohortreg.networks.voxelmorph import VoxelMorph
from cohortreg.networks.x_coreg import XCoReg

KINDS: dict[str, Callable[[Cohort, Training], Network]] = {
    "gmm-coregnet": GmmCoRegNet,
    "voxelmorph": VoxelMorph,
    "x-coreg": XCoReg,
    "pyramid-net": PyramidNet,
}


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For drawing first weights. The caller's random state is left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def make_network(method: str, cohort: Cohort, training: Training) -> Network:
    with seeded(training.seed):
        return KINDS[method](cohort, training)
