"""Leave bad subjects out of what a study learns, so that they stop no others.

They are still registered, and fail there under their own names.
"""

from collections.abc import Iterable, Sequence

from cohortreg.errors import InputError
from cohortreg.frame import same_size
from cohortreg.geometry.grid import Grid
from cohortreg.io.nifti import read_warp
from cohortreg.io.sheet import Subject
from cohortreg.stages.inputs import open_inputs, read_inputs, solved_grid

COMPARED = 50


def readable(
    subjects: Iterable[Subject], contrasts: list[str], warps: bool = False
) -> list[tuple[Subject, Grid]]:
    """Each with the grid of its reference, or with `warps`, of its warp if it has one."""
    found = []
    for subject in subjects:
        try:
            if warps and subject.warp:
                grid = read_warp(subject.warp)[1]
            else:
                grid = read_inputs(open_inputs(**subject.sources(contrasts)), 1)[0].reference.grid
            found.append((subject, solved_grid(grid)))
        except InputError as error:
            print(f"subject {subject.id} is left out: {error}", flush=True)
    return found


def in_the_usual_frame(found: Sequence[tuple[Subject, Grid]]) -> list[Subject]:
    """Those with the commonest field of view, led by the one that the others were compared to."""
    grids = [grid for _, grid in found[:: 1 + len(found) // COMPARED]]
    usual = max(grids, key=lambda grid: sum(same_size(grid, x) for x in grids), default=None)
    kept = []
    for subject, grid in sorted(found, key=lambda pair: pair[1] is not usual):
        if usual and same_size(usual, grid):
            kept.append(subject)
        else:
            print(f"subject {subject.id} is left out: its field of view is another", flush=True)
    return kept
