"""Pool the training subjects into an `IntensityPrior`, and keep it in a file."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from pathlib import Path

import torch
from torch import Tensor

from cohortreg.io.archive import open_archive, write_archive
from cohortreg.networks.batch import Cutter
from cohortreg.similarity.mixture import IntensityPrior, pooled
from cohortreg.stages.examples import Examples

KIND = "intensity prior"
BLOCK = {2: 512, 3: 64}


def learn_prior(examples: Examples, path: Path) -> None:
    """Eq. 4 over every counted voxel, a block at a time."""
    cohort = examples.cohort
    shape = tuple(min(size, BLOCK[cohort.dim]) for size in cohort.shape)
    cutter = Cutter(cohort, shape, torch.device("cpu"))

    def blocks() -> Iterator[tuple[Tensor, Tensor]]:
        for example in examples.training:
            starts = map(range, [0] * cohort.dim, example.classes.shape, shape)
            for corner in itertools.product(*starts):
                images, membership, _ = cutter.patch(example, corner)
                yield images[None], membership[None]

    arrays = {name: values.numpy() for name, values in vars(pooled(blocks())).items()}
    write_archive(path, KIND, {"cohort": asdict(cohort)}, arrays)


def read_prior(path: Path, structures: Sequence[int]) -> IntensityPrior:
    """The components of these label ids."""
    with open_archive(path, KIND) as (description, arrays):
        kept = [description["cohort"]["structures"].index(label) for label in structures]
        parts = (torch.from_numpy(arrays[part.name][kept]) for part in fields(IntensityPrior))
        return IntensityPrior(*parts)
