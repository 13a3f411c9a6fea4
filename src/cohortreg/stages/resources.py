"""What to ask a cluster for, with room to spare over the use that docs/speed.md lists."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from cohortreg.config.learning import FEWEST_IN_EPOCH, Segmentation, Training
from cohortreg.config.methods import NETWORKS
from cohortreg.errors import InputError
from cohortreg.io.sheet import Subject

# Python and torch, and the time to import them from a busy file system.
IDLE_MEGABYTES, IDLE_MINUTES = 1200, 5
# A longer training goes on from its checkpoint when it is tried again.
MOST_MINUTES = 12 * 60


@dataclass(frozen=True)
class Needs:
    megabytes: float
    minutes: float

    def doubled(self, attempt: int) -> tuple[int, int]:
        """Megabytes and minutes to ask for, twice as much with each attempt."""
        asked = IDLE_MEGABYTES + self.megabytes, min(IDLE_MINUTES + self.minutes, MOST_MINUTES)
        megabytes, minutes = (math.ceil(amount) * 2 ** (attempt - 1) for amount in asked)
        return megabytes, minutes

    def repeated(self, times: int) -> Self:
        return type(self)(self.megabytes, times * self.minutes)


@dataclass(frozen=True)
class Size:
    """One subject's scans.

    Attributes:
        shape: of the reference.
        moving: each moving scan's voxels.
    """

    shape: tuple[int, ...]
    moving: tuple[int, ...]

    @classmethod
    def alike(cls, shape: Sequence[int], contrasts: int) -> Self:
        return cls(tuple(shape), (math.prod(shape),) * (contrasts - 1))

    @classmethod
    def of(cls, subject: Subject, contrasts: Sequence[str]) -> Self:
        from cohortreg.io.images import open_image  # brings numpy and nibabel

        try:
            files = [subject.files[name] for name in contrasts if name in subject.files]
            reference, *moving = (open_image(file).grid for file in files)
        except InputError:  # the job will say why, and needs little for that
            return cls.alike((1, 1), 2)
        return cls(tuple(n for n in reference.shape if n > 1), tuple(grid.size for grid in moving))

    @property
    def megavoxels(self) -> float:
        """Each moving scan brings a warp as large as the reference."""
        reference = math.prod(self.shape)
        return (reference + sum(max(reference, voxels) for voxels in self.moving)) / 1e6


def for_subject(size: Size, method: str = "joint") -> Needs:
    """To register one subject. Simulating, preparing or scoring it takes no more than `joint`."""
    megabytes, minutes = 32 * size.megavoxels, 0.05 + size.megavoxels / 20
    if method == "syn":
        megabytes, minutes = megabytes + 2e-4 * math.prod(size.shape), 0.3 + 4 * size.megavoxels
    elif method == "ape":
        megabytes, minutes = megabytes + 500, minutes + min(0.3 + size.megavoxels, 3)
    elif method in ("mrf", "mrf-prior"):
        megabytes, minutes = (
            megabytes + 500,
            minutes + 0.3 * len(size.moving) * (len(size.shape) - 1.9),
        )
    elif method in NETWORKS:
        megabytes, minutes = 2 * megabytes + 500, 4 * minutes
    return Needs(megabytes, minutes)


def for_prior(size: Size, registered: int) -> Needs:
    """To learn a deformation prior, after registering so many subjects."""
    own = for_subject(size, "mrf").repeated(registered)
    return Needs(
        own.megabytes + (3000 if len(size.shape) == 3 else 500), own.minutes + 2 * len(size.moving)
    )


def for_training(size: Size, subjects: int, method: str, training: Training, gpu: bool) -> Needs:
    # A voxel of a volume costs about twice what a pixel does.
    voxels = math.prod(training.patch(size.shape)) * (len(size.shape) - 1)
    microseconds = 8 * (1 + (method == "x-coreg") * len(size.moving) / 2) / (10 if gpu else 1)
    patches = training.epochs * max(subjects, FEWEST_IN_EPOCH)
    megabytes = 1.5e-3 * (1 + len(size.moving) / 8) * voxels * training.batch
    scale = (
        training.width / 4 if isinstance(training, Segmentation) else 1 + (method == "pyramid-net")
    )
    megabytes, microseconds = scale * megabytes, scale * microseconds
    return Needs(megabytes, microseconds * voxels * patches / 60e6)
