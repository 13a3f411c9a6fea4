"""Run a method on a case, and measure what it did."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch

from cohortreg.case import Case
from cohortreg.config.runs import Settings
from cohortreg.errors import InputError
from cohortreg.evaluation.diagnostics import around_the_loop, diagnose
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.plane import Plane, lift
from cohortreg.geometry.transforms import Transform
from cohortreg.methods import get_method
from cohortreg.progress import Progress
from cohortreg.solvers.group import Group
from cohortreg.solvers.scan import shared_region


@dataclass(frozen=True)
class Alignment:
    """A method's answer.

    Attributes:
        anatomy: the box of the reference that is worth showing.
        focus: the part of it that the mask and the moving scans cover.
        flat: for volumes of one slice, the 2D case that was solved, and its answer.
    """

    transforms: dict[str, Transform]
    diagnostics: dict[str, dict[str, float]]
    seconds: float
    anatomy: Grid
    focus: Grid
    flat: tuple[Case, dict[str, Transform]] | None = None


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device {name}: torch finds no such GPU; use cpu or auto")
    return device


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Run on so many threads, and leave the caller's setting as it was."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.set_num_threads(before)


def align(case: Case, settings: Settings, progress: Progress) -> Alignment:
    if 1 in case.reference.grid.shape:
        return _align_slices(case, settings, progress)
    method = get_method(settings.method)
    start = time.perf_counter()
    group = Group(case, choose_device(settings.device))
    transforms = dict(zip(case.moving, method(group, settings, progress), strict=True))
    seconds = time.perf_counter() - start
    reference, linears = group.scans[0], [transform.linear for transform in transforms.values()]
    loops = around_the_loop(group, [*transforms.values()])
    return Alignment(
        transforms,
        {
            name: diagnose(reference, scan, transforms[name]) | loop
            for name, scan, loop in zip(transforms, group.moving, loops, strict=True)
        },
        seconds,
        group.reference.anatomy(),
        shared_region(reference.anatomy(), group.moving, linears),
    )


def flatten_case(case: Case) -> tuple[Case, Plane, dict[str, Plane]]:
    """Volumes of one slice as a 2D case, and the planes of the reference and the moving scans."""
    plane = Plane.of(case.reference.grid)
    planes = {name: Plane.of(image.grid, like=plane) for name, image in case.moving.items()}
    flat = Case(
        plane.flatten(case.reference),
        {name: planes[name].flatten(image) for name, image in case.moving.items()},
        case.labels and plane.flatten(case.labels),
        case.mask and plane.flatten(case.mask),
    )
    return flat, plane, planes


def _align_slices(case: Case, settings: Settings, progress: Progress) -> Alignment:
    """Solve in 2D, wherever in space each slice lies."""
    flat, plane, planes = flatten_case(case)
    solved = align(flat, settings, progress)
    lifted: dict[str, Transform] = {
        name: lift(transform, case.reference.grid, flat.reference.grid, plane, planes[name])
        for name, transform in solved.transforms.items()
    }
    return replace(solved, transforms=lifted, flat=(flat, solved.transforms))
