"""TransBTS (Wang et al. 2021): a U-Net with a transformer at an eighth of the resolution."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from cohortreg.cohort import Cohort
from cohortreg.config.learning import Segmentation
from cohortreg.networks.batch import Batch
from cohortreg.networks.network import Learner
from cohortreg.networks.unet import Convolution, channels_last

BLOCKS = (1, 2, 2, 4)
GROUPS = 8
TRANSFORMER_DROPOUT = 0.1


def _norm(width: int) -> nn.Module:
    return nn.GroupNorm(math.gcd(GROUPS, width), width)


class Residual(nn.Sequential):
    def forward(self, values: Tensor) -> Tensor:
        return values + super().forward(values)


def _encoding_block(dim: int, width: int) -> Residual:
    """With its activations before its convolutions."""
    halves = ((_norm(width), nn.ReLU(), Convolution(dim, width, width)) for _ in range(2))
    return Residual(*itertools.chain(*halves))


def _decoding_layers(dim: int, inputs: int, width: int) -> list[nn.Module]:
    norm = nn.BatchNorm3d if dim == 3 else nn.BatchNorm2d
    return [
        layer
        for before in (inputs, width)
        for layer in (Convolution(dim, before, width), norm(width), nn.ReLU())
    ]


class Rise(nn.Module):
    """Doubles the resolution, and takes in the encoder's features there."""

    def __init__(self, dim: int, inputs: int, width: int) -> None:
        super().__init__()
        double = nn.ConvTranspose3d if dim == 3 else nn.ConvTranspose2d
        self.up = nn.Sequential(Convolution(dim, inputs, width, size=1), double(width, width, 2, 2))
        self.join = nn.Sequential(
            Convolution(dim, 2 * width, width, size=1),
            Residual(*_decoding_layers(dim, width, width)),
        )

    def forward(self, values: Tensor, skip: Tensor) -> Tensor:
        joined: Tensor = self.join(channels_last(torch.cat([skip, self.up(values)], 1)))
        return joined


def soft_dice(probabilities: Tensor, membership: Tensor) -> Tensor:
    """(structures,) over all of a batch's counted voxels, so that an absent structure can cost."""
    counted = probabilities * membership.sum(1, keepdim=True)
    overlap, total = (
        x.flatten(2).sum((0, 2)) for x in (counted * membership, counted + membership)
    )
    return (2 * overlap + 1) / (total + 1)


class TransBts(Learner):
    """Segments a stack of contrasts."""

    settings: Segmentation
    checks = 12

    def __init__(self, cohort: Cohort, settings: Segmentation) -> None:
        super().__init__(cohort, settings)
        dim, token = self.dim, settings.token_width
        widths = [settings.width * 2**level for level in range(len(BLOCKS))]
        drop = nn.Dropout3d if dim == 3 else nn.Dropout2d
        entries = [
            nn.Sequential(
                Convolution(dim, self.contrasts, widths[0]), drop(settings.input_dropout)
            ),
            *(Convolution(dim, a, b, stride=2) for a, b in itertools.pairwise(widths)),
        ]
        self.encoder = nn.ModuleList(
            nn.Sequential(entry, *(_encoding_block(dim, width) for _ in range(count)))
            for entry, width, count in zip(entries, widths, BLOCKS, strict=True)
        )
        norm = nn.BatchNorm3d if dim == 3 else nn.BatchNorm2d
        self.embed = nn.Sequential(norm(widths[-1]), nn.ReLU(), Convolution(dim, widths[-1], token))
        self.positions = nn.Parameter(torch.zeros(math.prod(self.patch) // 8**dim, token))
        layers = (
            nn.TransformerEncoderLayer(
                token,
                settings.heads,
                settings.mlp_width,
                TRANSFORMER_DROPOUT,
                "gelu",
                batch_first=True,
                norm_first=True,
            )
            for _ in range(settings.layers)
        )
        self.transformer = nn.Sequential(nn.Dropout(TRANSFORMER_DROPOUT), *layers)
        self.bottom = nn.Sequential(
            *_decoding_layers(dim, token, widths[-1]),
            Residual(*_decoding_layers(dim, widths[-1], widths[-1])),
        )
        self.decoder = nn.ModuleList(Rise(dim, a, b) for a, b in itertools.pairwise(widths[::-1]))
        self.head = Convolution(dim, widths[0], len(cohort.structures), size=1)

    def forward(self, images: Tensor) -> Tensor:
        """(batch, structures, *shape) probabilities."""
        with self.precision(images.device):
            features = [channels_last(self.standardised(images))]
            for level in self.encoder:
                features.append(level(features[-1]))
            embedded = self.embed(features.pop()).movedim(1, -1)
            tokens = self.transformer(embedded.flatten(1, -2) + self.positions)
            values = self.bottom(tokens.view(embedded.shape).movedim(-1, 1))
            for rise in self.decoder:
                values = rise(values, features.pop())
            logits = self.head(values)
        return functional.softmax(logits.float().contiguous(), 1)

    def losses(self, batch: Batch, turn: int | None = None) -> dict[str, Tensor]:
        probabilities = self(batch.images)
        right = (probabilities * batch.membership).sum(1)
        counted = batch.membership.sum(1)
        surprise = -((right + 1e-6).log() * counted).sum() / counted.sum().clamp(min=1)
        return {
            "dice": 1 - soft_dice(probabilities, batch.membership).mean(),
            "cross-entropy": self.settings.cross_entropy * surprise,
        }
