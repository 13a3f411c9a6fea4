"""Deep X-CoReg (Luo and Zhuang 2022), weakly supervised, with the reference held still."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cohortreg.cohort import Cohort
from cohortreg.config.learning import Training
from cohortreg.networks.batch import Batch, warp_moving
from cohortreg.networks.network import Network, Turn
from cohortreg.networks.unet import ENCODER, Convolution, Decoder, Encoder, activate, channels_last
from cohortreg.similarity.mixture import probability
from cohortreg.similarity.parzen import information, parzen

BINS = 64
SEGMENTER = ((32,), (32,), (16,), (16,), (8,))
SEGMENTATION, REGISTRATION = range(2)
SEGMENTATION_RATE = 1e-3
# No class map is ever certain, or one wrong voxel would veto the common class.
DOUBT = 1e-3


class ContrastNorm(nn.BatchNorm1d):
    """Batch normalisation of (batch × contrasts, channels, *shape), for each contrast apart."""

    def forward(self, values: Tensor) -> Tensor:
        apart = values.reshape(-1, self.num_features, values[0, 0].numel())
        # One value has no variance, as in the coarsest layer of the smallest patch.
        learn = self.training and apart[:, 0].numel() > 1
        statistics = self.running_mean, self.running_var
        normal = functional.batch_norm(apart, *statistics, self.weight, self.bias, learn)
        return channels_last(normal.view(values.shape))


def common_posterior(bins: Tensor, classes: Tensor) -> Tensor:
    """p(class | all intensities), from the appearance that a first guess at the classes implies.

    Args:
        bins: (batch, contrasts, points, bins).
        classes: (batch, points, classes).
    """
    joint = bins.mT @ classes[:, None]
    appearance = joint / (joint.sum(2, keepdim=True) + 1e-9)
    logits = (bins @ appearance + 1e-9).log().sum(1) + (classes.mean(1, keepdim=True) + 1e-9).log()
    return probability(logits.log_softmax(-1))


class XCoReg(Network):
    """One encoder for all contrasts, under a decoder that segments and one that registers."""

    def __init__(self, cohort: Cohort, training: Training) -> None:
        super().__init__(cohort, training)
        dim, contrasts = self.dim, self.contrasts
        self.decoder = self.field_decoder()
        self.encoder = Encoder(dim, 1, [ContrastNorm(contrasts * width) for width in ENCODER])
        self.fusion = nn.ModuleList(Convolution(dim, contrasts * w, w, size=1) for w in ENCODER)
        self.segmenter = Decoder(dim, 1, len(cohort.structures), SEGMENTER)

    def turns(self) -> list[Turn]:
        rate = self.settings.learning_rate
        return [
            Turn([self.encoder, self.segmenter], max(rate, SEGMENTATION_RATE)),
            Turn([self.encoder, self.fusion, self.decoder], rate),
        ]

    def _encode(self, images: Tensor) -> list[Tensor]:
        with self.precision(images.device):
            return self.encoder(self.standardised(images).flatten(0, 1)[:, None])

    def _register(self, features: list[Tensor]) -> Tensor:
        images, *stacked = (
            channels_last(f.reshape(-1, self.contrasts * f.shape[1], *f.shape[2:]))
            for f in features
        )
        with self.precision(images.device):
            fused = [activate(fuse(f)) for fuse, f in zip(self.fusion, stacked, strict=True)]
            output = self.decoder([images, *fused])
        return self.as_fields(output)

    def _segment(self, features: list[Tensor]) -> Tensor:
        """(batch, contrasts, classes, *shape) log probabilities, each in its own scan's space."""
        with self.precision(features[0].device):
            output = self.segmenter(features)
        return output.float().contiguous().log_softmax(1).unflatten(0, (-1, self.contrasts))

    def forward(self, images: Tensor) -> Tensor:
        return self._register(self._encode(images))

    def losses(self, batch: Batch, turn: int | None = None) -> dict[str, Tensor]:
        features = self._encode(batch.images)
        with torch.set_grad_enabled(turn == REGISTRATION):
            fields = self._register(features)
        with torch.set_grad_enabled(turn == SEGMENTATION):
            log_maps = self._segment(features)
        maps, labels = probability(log_maps), batch.membership

        def at_sample(stack: Tensor) -> Tensor:
            return batch.sampled(stack.flatten(1, 2)).unflatten(1, stack.shape[1:3]).mT

        counted = batch.sampled(labels).sum(1)[..., None]
        bins = parzen(batch.sampled(warp_moving(batch.images, fields)), BINS)
        log_warped = (at_sample(warp_moving(maps, fields)) + DOUBT).log()
        with torch.no_grad():
            votes = log_warped[:, 1:].sum(1) + (batch.sampled(labels).mT + DOUBT).log()
            common = common_posterior(bins, probability(votes.log_softmax(-1)) * counted) * counted
        unwarped = parzen(batch.sampled(batch.images), BINS)

        voxels, own = labels.sum().clamp(min=1), maps[:, 0] * labels.sum(1, keepdim=True)
        overlap, total = ((own * labels).flatten(2).sum(2), (own + labels).flatten(2).sum(2))
        return {
            "x-metric": -information(bins, common[:, None]).sum(1).mean(),
            "x-metric before": -information(unwarped, at_sample(maps)).sum(1).mean(),
            "agreement": -(log_warped * common[:, None]).sum() / counted.sum().clamp(min=1),
            "cross-entropy": -(log_maps[:, 0] * labels).sum() / voxels,
            "dice": 1 - ((2 * overlap + 1) / (total + 1)).mean(),
            "entropy": -(maps * log_maps)[:, 1:].sum(2).mean(),
            "bending": self.bending(fields),
        }
