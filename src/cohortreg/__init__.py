"""Align the scans of each subject in a study.

>>> import cohortreg
>>> result = cohortreg.register("T1.nii.gz", ["T2.nii.gz", "FLAIR.nii.gz"])
>>> result.aligned("T2")  # a nibabel image on the T1's grid
"""

import importlib
from typing import TYPE_CHECKING, Any

from cohortreg.errors import InputError
from cohortreg.version import __version__

if TYPE_CHECKING:
    from cohortreg.stages.fit import fit
    from cohortreg.stages.register import register
    from cohortreg.stages.result import Registration

__all__ = ["InputError", "Registration", "__version__", "fit", "register"]

# Imported on first use, so that the command's help and the Snakefile start quickly.
_HOMES = {"fit": "fit", "register": "register", "Registration": "result"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cohortreg' has no attribute {name!r}")
    return getattr(importlib.import_module(f"cohortreg.stages.{_HOMES[name]}"), name)
