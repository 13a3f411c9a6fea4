"""What all networks share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cohortreg.cohort import Cohort
from cohortreg.config.learning import Training
from cohortreg.geometry.bending import bending_energy
from cohortreg.networks.batch import Batch
from cohortreg.networks.unet import Decoder, Encoder, channels_last


@dataclass(frozen=True)
class Turn:
    """Parameters that learn together. A network with several trains them in turns."""

    modules: list[nn.Module]
    learning_rate: float


class Learner(nn.Module, ABC):
    """What the training loop needs: a module on a stack of contrasts that knows its own loss."""

    moments: Tensor
    # How often in its training it is validated, and for how many steps its learning rate rises.
    checks, warm_steps = 40, 50

    def __init__(self, cohort: Cohort, training: Training) -> None:
        super().__init__()
        self.cohort, self.settings = cohort, training
        self.contrasts, self.dim = len(cohort.contrasts), cohort.dim
        self.patch = training.patch(cohort.shape)
        moments = torch.tensor([cohort.means, cohort.deviations]).view(2, -1, *[1] * self.dim)
        self.register_buffer("moments", moments, persistent=False)

    def tile(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The pieces in which to take an image of this shape."""
        return self.patch

    @abstractmethod
    def losses(self, batch: Batch, turn: int | None = None) -> dict[str, Tensor]:
        """The weighted terms of the loss, with gradients for the parameters of one turn."""

    def turns(self) -> list[Turn]:
        return [Turn([self], self.settings.learning_rate)]

    def refresh(self, batches: Iterable[Batch]) -> None:
        """Update whatever is learned in closed form, from one pass over the training subjects."""

    def precision(self, device: torch.device) -> torch.autocast:
        """For the convolutions alone: fields and losses need every digit."""
        asked = self.settings.precision
        # Most CPUs only emulate bfloat16, which is slower than float32.
        suits = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        enabled = self.training and (asked == "bfloat16" or (asked == "auto" and suits))
        return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)

    def standardised(self, images: Tensor) -> Tensor:
        """Since the first weights are drawn for inputs of unit variance."""
        return (images - self.moments[0]) / self.moments[1]


class Network(Learner):
    """Maps a stack of contrasts to a field for each but the first."""

    @abstractmethod
    def forward(self, images: Tensor) -> Tensor:
        """(batch, contrasts, *shape) as (batch, contrasts − 1, d, *shape) shifts in voxels."""

    def field_decoder(self) -> Decoder:
        return Decoder(self.dim, self.contrasts, (self.contrasts - 1) * self.dim)

    def as_fields(self, output: Tensor) -> Tensor:
        return output.float().contiguous().unflatten(1, (-1, self.dim))

    def bending(self, fields: Tensor) -> Tensor:
        return self.settings.bending * bending_energy(fields, [1] * self.dim)


class StackedUNet(Network):
    """The U-Net on all contrasts as channels (Li et al. 2024, section 2.3)."""

    def __init__(self, cohort: Cohort, training: Training) -> None:
        super().__init__(cohort, training)
        self.decoder = self.field_decoder()
        self.encoder = Encoder(self.dim, self.contrasts)

    def forward(self, images: Tensor) -> Tensor:
        with self.precision(images.device):
            output = self.decoder(self.encoder(channels_last(self.standardised(images))))
        return self.as_fields(output)
