"""Registration methods. Each is a module with a `register` function of the type `Method`."""

import importlib
from collections.abc import Callable, Sequence

from cohortreg.config.methods import U_NETS, MethodName
from cohortreg.config.runs import Settings
from cohortreg.geometry.transforms import Transform
from cohortreg.progress import Progress
from cohortreg.solvers.group import Group

Method = Callable[[Group, Settings, Progress], Sequence[Transform]]
"""Gives one transform for each moving scan, in their order."""


def get_method(name: MethodName) -> Method:
    """Imported on demand, since some bring large libraries."""
    module = "network" if name in U_NETS else name.replace("-", "_")
    method: Method = importlib.import_module(f"{__name__}.{module}").register
    return method
