"""Small networks with a batch for each, on any device."""

import numpy as np
import torch

from cohortreg.cohort import Cohort
from cohortreg.config.learning import Segmentation, Training
from cohortreg.config.methods import NETWORKS
from cohortreg.networks.batch import UNCOUNTED, Answer, Cutter, Example
from cohortreg.networks.catalogue import make_network, seeded
from cohortreg.networks.gmm_coregnet import WithMixture
from cohortreg.networks.lessons import LessonCutter
from cohortreg.networks.training import Feed
from cohortreg.networks.transbts import TransBts
from cohortreg.similarity.mixture import pooled

LEARNERS = [*NETWORKS, "transbts"]
NARROW = {"width": 2, "token_width": 8, "mlp_width": 8, "layers": 1, "heads": 2}


def cohort_of(dim, contrasts, side=32):
    ones = [1.0] * contrasts
    return Cohort(
        list("ABCDE"[:contrasts]), [1.0] * dim, [side] * dim, ones, ones, ones, [0, 1, 5, 9]
    )


def awkward_example(cohort):
    """A constant background, a structure of one voxel, an absent one, and missing voxels."""
    rng, shape, dim = np.random.default_rng(0), (14, 16, 16)[-cohort.dim :], cohort.dim
    classes = np.zeros(shape, np.int16)
    classes[..., 5:10], classes[..., 0], classes.flat[7] = 1, UNCOUNTED, 2
    images = rng.random((len(cohort.contrasts), *shape)) * (classes > 0)
    counts = np.bincount(classes[classes >= 0]).tolist()
    answer = Answer(np.zeros((len(images) - 1, dim, *[6] * dim)), 1.0, 16.0)
    return Example(images, classes, [0, 1, 9], counts, np.zeros((1, dim), int), answer)


def awkward_batch(cohort):
    cutter = Cutter(cohort, (16,) * cohort.dim, torch.device("cpu"))
    return cutter.batch([awkward_example(cohort)], np.random.default_rng(0), True)


def feed_for(method, dim, contrasts, device="cpu", **settings):
    cohort, device = cohort_of(dim, contrasts, 16), torch.device(device)
    if method == "transbts":
        with seeded(0):
            network = TransBts(cohort, Segmentation(**NARROW, **settings))
    else:
        network = make_network(method, cohort, Training(**settings))
    if isinstance(network, WithMixture):
        batch = awkward_batch(cohort)
        network.start_from(pooled([(batch.images, batch.membership)]))
        network._yardstick = network._yardstick.to(device)
    cutter = (LessonCutter if method == "pyramid-net" else Cutter)(cohort, network.patch, device)
    examples = [awkward_example(cohort).on(device)]
    return Feed(examples, examples, cutter, network.to(device))
