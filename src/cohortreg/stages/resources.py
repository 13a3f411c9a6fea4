"""What to ask a cluster for, for one registration."""

import math
from dataclasses import dataclass

from cohortreg.config import NETWORKS
from cohortreg.errors import InputError
from cohortreg.stages.inputs import open_inputs
from cohortreg.stages.plan import Plan


@dataclass(frozen=True)
class Needs:
    megabytes: int
    minutes: int


def estimate(plan: Plan, method: str, folder: str) -> Needs:
    """With room to spare over the measured use, which docs/benchmarks.md lists."""
    try:
        reference, *moving = (s.grid.size / 1e6 for s in open_inputs(**plan.sources(folder)).scans)
    except InputError:  # the job will say why, and needs little for that
        reference, moving = 0, [0]
    # Each moving scan brings a warp as large as the reference.
    megavoxels = reference + sum(max(reference, size) for size in moving)
    megabytes, minutes = 1200 + 32 * megavoxels, 5 + megavoxels / 20
    if method == "syn":
        megabytes, minutes = megabytes + 200 * reference, minutes + megavoxels
    if method in NETWORKS:  # one tile's features, and a dense field for each moving scan
        megabytes, minutes = megabytes + 3000 + 24 * megavoxels, minutes + megavoxels / 5
    return Needs(math.ceil(megabytes), math.ceil(minutes))
