"""`identity`: trust the headers. The baseline that every method must beat."""

import numpy as np

from cohortreg.config.runs import Settings
from cohortreg.geometry.transforms import Linear
from cohortreg.progress import Progress
from cohortreg.solvers.group import Group


def register(group: Group, settings: Settings, progress: Progress) -> list[Linear]:
    return [Linear(np.eye(image.grid.dim + 1)) for image in group.case.moving.values()]
