"""Register one subject."""

import os
import platform
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohortreg import layout
from cohortreg.config.methods import MethodName
from cohortreg.config.runs import LinearStage, Settings
from cohortreg.cpus import usable_threads
from cohortreg.evaluation.status import subject_concerns
from cohortreg.io import record as records
from cohortreg.io.images import Source
from cohortreg.progress import Progress, silent
from cohortreg.stages import outputs
from cohortreg.stages.inputs import Moving, open_inputs, read_inputs
from cohortreg.stages.needs import check_needs
from cohortreg.version import __version__

if TYPE_CHECKING:
    from cohortreg.stages.fresh_result import FreshRegistration


def versions(method: str) -> dict[str, str]:
    libraries = [
        "torch",
        "numpy",
        "nibabel",
        *["antspyx"] * (method == "syn"),
        *["numba"] * ("mrf" in method),
    ]
    found = {name: metadata.version(name) for name in libraries}
    return {"cohortreg": __version__, "python": platform.python_version(), **found}


def register(
    reference: Source,
    moving: Moving,
    output: str | os.PathLike[str] | None = None,
    *,
    labels: Source | None = None,
    mask: Source | None = None,
    method: MethodName = "joint",
    model: str | os.PathLike[str] | None = None,
    linear: LinearStage = "rigid",
    threads: int | None = None,
    device: str = "auto",
    only_warps: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
    **own: Mapping[str, Any] | None,
) -> "FreshRegistration":
    """Align the scans of one subject to its reference.

    Args:
        reference: a path or a nibabel image, as are all other images here.
        moving: one scan, a list of them, or a dict that names them.
        output: a folder to write the result to. Without it, nothing is written.
        labels: a label map of the reference, which the report draws and `joint-labels` uses.
        mask: the voxels of the reference that count.
        model: the file that `fit` wrote, for a network or a deformation prior.
        linear: the stage that comes before the deformation.
        threads: CPU threads; by default, all that this process may use.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        only_warps: write just the forward warps and `registration.json`.
        overwrite: replace a result that `output` already holds.
        progress: called with a task's name, its steps done and its steps in all.
        own: a method's own settings under its name, as in a config: `mrf={"cost": "ncc"}`.

    Raises:
        InputError: with the file or setting at fault, and the fix.
    """
    asked = {"method": method, "linear": linear, "device": device, "threads": threads}
    blocks = {
        key: dict(x) if isinstance(x, Mapping) else x for key, x in own.items() if x is not None
    }
    settings = Settings.checked(blocks | asked | {"model": model and os.fspath(model)}, "register")
    threads = usable_threads(threads)
    inputs = open_inputs(reference, moving, labels, mask)
    check_needs(inputs, settings)
    if output is not None:
        paths = [stored.path for stored in inputs.everything if stored.path]
        outputs.check_folder(Path(output), inputs.moving, paths, overwrite)
    progress("Reading", 0, 1)
    case, described = read_inputs(inputs, threads)
    progress("Reading", 1, 1)

    # These bring torch, which bad input should not have to wait for.
    from cohortreg.stages.align import align, choose_device, torch_threads
    from cohortreg.stages.fresh_result import FreshRegistration

    with torch_threads(threads):
        alignment = align(case, settings, progress)
    path = inputs.reference.path
    described["reference"]["name"] = layout.image_name(path) if path else "reference"
    for name, entry in described["moving"].items():
        entry["linear"] = alignment.transforms[name].linear.tolist()
        entry["diagnostics"] = alignment.diagnostics[name]
    doubts = subject_concerns(alignment.diagnostics)
    used = {"threads": threads, "device": str(choose_device(device))}
    record = {
        "format": records.FORMAT,
        "status": "check" if doubts else "ok",
        "reason": "; ".join(doubts),
        "settings": settings.in_effect() | used,
        "versions": versions(method),
        "seconds": round(alignment.seconds, 2),
        **described,
    }
    if settings.model is not None:
        file = Path(settings.model).absolute()
        record["model"] = {"file": str(file), "sha256": records.checksum(file)}
    registration = FreshRegistration(record, case, alignment)
    if output is not None:
        registration.save(output, only_warps, overwrite, progress)
    return registration
