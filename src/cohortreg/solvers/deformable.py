"""Deform all moving scans together toward the reference, level by level."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch

from cohortreg.geometry.bspline import interpolating_coefficients
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.transforms import Spline
from cohortreg.progress import Progress, silent
from cohortreg.solvers.agreement import FINE, Judge
from cohortreg.solvers.fields import Fields
from cohortreg.solvers.levels import Level, deformable_levels, for_spread
from cohortreg.solvers.patches import Patches, Tissues, make_probes
from cohortreg.solvers.scan import Scan, shared_region
from cohortreg.solvers.spectrum import GENTLE, ROUGH, Matern

# Of the anatomy's size, on average: past this, the gentle first guess may have held a field back.
STRONG_DEFORMATION = 0.0225
# A rough field has further to go, so its coarse levels take so many times the steps.
PERSISTENCE = 3
# In match. A rougher field gains less than this by fitting noise.
CLEAR_GAIN = 0.005


def plan_levels(
    scans: Sequence[Scan], linears: Sequence[np.ndarray]
) -> tuple[Grid, Grid, list[Level]]:
    """The region to sample, the control lattice and the levels."""
    region = shared_region(scans[0].anatomy(), scans[1:], linears)
    lattice, levels = deformable_levels(region)
    spread = Patches(make_probes(scans, linears, levels[0]), region, levels[0]).spread(linears)
    return region, lattice, for_spread(levels, spread)


def descend(
    fields: Fields,
    scans: Sequence[Scan],
    linears: Sequence[np.ndarray],
    region: Grid,
    levels: Sequence[Level],
    progress: Progress,
    structures: Tissues | None = None,
) -> list[Spline]:
    """Improve the fields level by level. None of the results folds."""
    done, total = 0, sum(level.steps for level in levels)
    for level in levels:
        probes, finest, visited = make_probes(scans, linears, level), level is levels[-1], []
        tilings: Iterable[Patches] = (Patches(probes, region, level, n) for n in range(level.steps))
        if scans[0].device.type == "cuda":  # laying patches makes the host wait; steps do not
            tilings = list(tilings)
        for step, patches in enumerate(tilings):
            fields.step(
                patches, linears, level, finest and step > 0, structures if finest else None
            )
            visited.append(fields.modes.clone())
            progress("Deforming", done := done + 1, total)
        if finest:
            # Each tiling has its own noise, so the mean of the last few is closer than any one.
            fields.modes = torch.stack(visited[level.steps // 2 :]).mean(0)
        coefficients = fields.unfolded(scans[0].grid if finest else None)
    return [Spline(fields.lattice, c.cpu(), m) for c, m in zip(coefficients, linears, strict=True)]


def _strong(spline: Spline, region: Grid) -> bool:
    lengths = spline.deformation(region.resized([24] * region.dim)).norm(dim=0)
    return bool(lengths.mean() > STRONG_DEFORMATION * region.mean_extent)


def _better(reference: Scan, moving: Scan, gentle: Spline, rough: Spline) -> Spline:
    judge = Judge(reference, moving, FINE)
    first, second = (judge(s.linear, s.deformation(judge.grid)).detail for s in (gentle, rough))
    return rough if second > first + CLEAR_GAIN else gentle


def deform(
    scans: Sequence[Scan],
    linears: Sequence[np.ndarray],
    progress: Progress = silent,
    structures: Tissues | None = None,
) -> list[Spline]:
    """A transform for each of `scans[1:]`, starting from `linears`.

    Smoothness is learned only at the finest level, which cannot reach far. So scans that move a
    long way are solved again from a rougher guess, and each keeps the answer that matches better.
    """
    region, lattice, levels = plan_levels(scans, linears)

    def solve(guess: Matern, levels: Sequence[Level]) -> list[Spline]:
        fields = Fields(lattice, len(linears), scans[0].device, guess)
        return descend(fields, scans, linears, region, levels, progress, structures)

    gentle = solve(GENTLE, levels)
    *coarse, finest = levels
    if finest.sparse or not any(_strong(spline, region) for spline in gentle):
        return gentle
    rough = solve(ROUGH, [*(replace(x, steps=PERSISTENCE * x.steps) for x in coarse), finest])
    return [_better(scans[0], *found) for found in zip(scans[1:], gentle, rough, strict=True)]


def polish(
    scans: Sequence[Scan], starts: Sequence[Spline], steps: int, progress: Progress
) -> list[Spline]:
    """So many steps of the finest level, from another method's answer."""
    linears = [start.linear for start in starts]
    region, lattice, levels = plan_levels(scans, linears)
    fields = Fields(lattice, len(linears), scans[0].device)
    shifts = (start.deformation(lattice) for start in starts)
    fields.modes = fields.as_modes(torch.stack([*map(interpolating_coefficients, shifts)]))
    return descend(fields, scans, linears, region, [replace(levels[-1], steps=steps)], progress)
