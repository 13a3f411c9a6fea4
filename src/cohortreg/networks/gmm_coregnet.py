"""GMM-CoRegNet's loss (Li et al. 2024, Eq. 5–9), with means over voxels in place of sums."""

import copy
from collections.abc import Iterable

import torch
from torch import Tensor

from cohortreg.cohort import Cohort
from cohortreg.config.learning import Training
from cohortreg.networks.batch import Batch, warp_moving
from cohortreg.networks.network import Network, StackedUNet
from cohortreg.similarity.mixture import IntensityPrior, class_posterior, pooled, probability


def cross_entropy(log_posterior: Tensor, membership: Tensor) -> Tensor:
    """Eq. 6, for (batch, structures, voxels)."""
    return -(log_posterior * membership).sum() / membership.sum().clamp(min=1)


def dispersion(values: Tensor, membership: Tensor) -> Tensor:
    """Eq. 7: the variance within each of a subject's structures, summed over them."""
    shares = membership / membership.sum(2, keepdim=True).clamp(min=1)
    return (shares @ values.square().mT - (shares @ values.mT).square()).sum((1, 2)).mean()


def label_roughness(posterior: Tensor, counted: Tensor) -> Tensor:
    """Eq. 8, made differentiable: the chance that two neighbours draw different labels.

    Args:
        posterior: (batch, structures, *shape).
        counted: (batch, 1, *shape).
    """

    def neighbourly(values: Tensor) -> Tensor:
        products = [
            (values.narrow(axis, 1, size - 1) * values.narrow(axis, 0, size - 1)).sum()
            for axis, size in enumerate(values.shape[2:], start=2)
        ]
        return torch.stack(products).sum()

    pairs = neighbourly(counted)
    return (pairs - neighbourly(posterior * counted)) / pairs.clamp(min=1)


class WithMixture(Network):
    """Its `IntensityPrior` is held in buffers, and so is stored with the weights."""

    counts: Tensor
    means: Tensor
    covariances: Tensor
    whitening: Tensor

    def __init__(self, cohort: Cohort, training: Training) -> None:
        super().__init__(cohort, training)
        shape = len(cohort.structures), self.contrasts, self.contrasts
        for size, name in enumerate(("counts", "means", "covariances"), start=1):
            self.register_buffer(name, torch.zeros(shape[:size], dtype=torch.float64))
        # Kept, since a captured step cannot factorise a matrix.
        self.register_buffer("whitening", self.intensity_prior.whitening(), persistent=False)
        self.register_load_state_dict_post_hook(lambda module, _: module._whiten())

    @property
    def intensity_prior(self) -> IntensityPrior:
        return IntensityPrior(self.counts, self.means, self.covariances)

    def _whiten(self) -> None:
        self.whitening.copy_(self.intensity_prior.whitening())

    def start_from(self, prior: IntensityPrior) -> None:
        """Validation keeps this first prior: a refreshed one is sharper, and its losses higher."""
        self._adopt(prior)
        self._yardstick = copy.deepcopy(self.intensity_prior)

    def _adopt(self, prior: IntensityPrior) -> None:
        """Take its components, but keep any that it has hardly seen: patches can miss one."""
        seen = prior.counts.to(self.counts) > self.counts.clamp(max=10 * self.contrasts)
        for name, values in vars(prior).items():
            getattr(self, name)[seen] = values.to(self.counts)[seen]
        self._whiten()

    def refresh(self, batches: Iterable[Batch]) -> None:
        self._adopt(pooled((warp_moving(b.images, self(b.images)), b.membership) for b in batches))

    def mixture_losses(
        self, values: Tensor, membership: Tensor, shares: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Eq. 6 and 7 on (batch, contrasts, voxels) values, and the log posterior."""
        if self.training:
            _, log_densities = self.intensity_prior.standardised(values, self.whitening)
        else:
            _, log_densities = self._yardstick.standardised(values)
        log_posterior = class_posterior(log_densities, shares)
        return {
            "similarity": cross_entropy(log_posterior, membership),
            "dispersion": self.settings.dispersion * dispersion(values, membership),
        }, log_posterior


class GmmCoRegNet(WithMixture, StackedUNet):
    def losses(self, batch: Batch, turn: int | None = None) -> dict[str, Tensor]:
        fields = self(batch.images)
        values, membership = warp_moving(batch.images, fields).flatten(2), batch.membership
        terms, log_posterior = self.mixture_losses(values, membership.flatten(2), batch.shares)
        posterior = probability(log_posterior).view_as(membership)
        return terms | {
            "label": self.settings.label * label_roughness(posterior, membership.sum(1, True)),
            "bending": self.bending(fields),
        }
