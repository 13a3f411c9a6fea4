"""Registration methods. Each is a module with a `register` function of the type `Method`."""

import importlib
from collections.abc import Callable, Sequence

from cohortreg.config import MethodName, Settings
from cohortreg.geometry.transforms import Transform
from cohortreg.progress import Progress
from cohortreg.solvers.group import Group

Method = Callable[[Group, Settings, Progress], Sequence[Transform]]
"""Gives one transform for each moving scan, in their order."""


def get_method(name: MethodName) -> Method:
    """Imported on demand, since some bring large libraries."""
    method: Method = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").register
    return method
