"""`joint-labels`: `joint`, with the mixture term of Li et al. 2024 at its finest level."""

from cohortreg.config.runs import Settings
from cohortreg.geometry.transforms import Spline
from cohortreg.methods.linear import linear_stage
from cohortreg.progress import Progress
from cohortreg.solvers.deformable import deform
from cohortreg.solvers.group import Group
from cohortreg.solvers.scan import Structures


def register(group: Group, settings: Settings, progress: Progress) -> list[Spline]:
    assert group.case.labels is not None
    structures = Structures(group.case.labels, group.device)
    return deform(group.scans, linear_stage(group, settings, progress), progress, structures)
