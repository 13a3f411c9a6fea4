"""The networks by name."""

from collections.abc import Callable

import torch

from cohortreg.cohort import Cohort
from cohortreg.config import Training
from cohortreg.networks.gmm_coregnet import GmmCoRegNet
from cohortreg.networks.network import Network
from cohortreg.networks.voxelmorph import VoxelMorph
from cohortreg.networks.x_coreg import XCoReg

KINDS: dict[str, Callable[[Cohort, Training], Network]] = {
    "gmm-coregnet": GmmCoRegNet,
    "voxelmorph": VoxelMorph,
    "x-coreg": XCoReg,
}


def make_network(method: str, cohort: Cohort, training: Training) -> Network:
    """With first weights that follow from the seed. The caller's random state is left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(training.seed)
        return KINDS[method](cohort, training)
