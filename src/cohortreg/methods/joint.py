"""`joint`: a linear stage, then all contrasts deformed together. The default."""

from cohortreg.config.runs import Settings
from cohortreg.geometry.transforms import Spline
from cohortreg.methods.linear import linear_stage
from cohortreg.progress import Progress
from cohortreg.solvers.deformable import deform
from cohortreg.solvers.group import Group


def register(group: Group, settings: Settings, progress: Progress) -> list[Spline]:
    return deform(group.scans, linear_stage(group, settings, progress), progress)
