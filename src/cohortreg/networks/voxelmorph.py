"""Groupwise VoxelMorph: mutual information between each moving scan and the reference."""

from torch import Tensor

from cohortreg.networks.batch import Batch, warp_moving
from cohortreg.networks.network import StackedUNet
from cohortreg.similarity.parzen import information, parzen

BINS = 32


class VoxelMorph(StackedUNet):
    def losses(self, batch: Batch, turn: int | None = None) -> dict[str, Tensor]:
        fields = self(batch.images)
        bins = parzen(batch.sampled(warp_moving(batch.images, fields)), BINS)
        counted = batch.sampled(batch.membership).sum(1, keepdim=True)[..., None]
        shared = information(bins[:, :1].detach() * counted, bins[:, 1:])
        return {"information": -shared.sum(1).mean(), "bending": self.bending(fields)}
