"""The resolutions that the solvers work through. All follow from the size of the anatomy."""

from dataclasses import dataclass, replace

from cohortreg.geometry.grid import Grid

CONTROLS_ACROSS = 15
FEWEST_VOXELS_PER_CONTROL = 6
SAMPLES_ACROSS = {2: 200, 3: 96}
# The share of the coarsest patches that holds most evidence: over 0.3 in heads, under 0.2 for a
# vessel on a flat background.
DENSE, SPARSE = 0.28, 0.2


@dataclass(frozen=True)
class Level:
    """One resolution of a solver.

    Attributes:
        spacing: mm between samples, where voxels allow.
        blur: mm of Gaussian blur, on top of what brings all scans to one resolution.
        steps: Gauss-Newton steps at most.
        global_term: use mutual information.
        local_term: use the local Gaussian, which needs larger patches.
        difference_term: use the robust difference. The reference is then left sharp, so that its
            noise stays independent from sample to sample.
        distrust: the evidence is divided by this, as neighbouring patches share their errors.
        mixture: the weight of the labels' term, if there are any. They are coarser than
            intensities, so across a head more of it adds error.
        sparse: the evidence lies in a few patches, which cannot support a rough field.
    """

    spacing: float
    blur: float
    steps: int
    global_term: bool = True
    local_term: bool = True
    distrust: float = 1.0
    mixture: float = 0.04
    difference_term: bool = False
    sparse: bool = False

    @property
    def reach(self) -> float:
        """How far the linearised images hold."""
        return max(self.spacing, self.blur)


def linear_levels(region: Grid) -> tuple[Level, Level, Level]:
    """Coarse, middle and fine; for a head, samples at 8, 4 and 2 mm."""
    size = region.mean_extent
    unit = size / (48 if region.dim == 3 else 96)
    return (
        Level(2 * unit, size / 48, steps=15, local_term=False),
        Level(unit, size / 120, steps=10),
        Level(unit / 2, size / 240, steps=8, global_term=False),
    )


def deformable_levels(region: Grid) -> tuple[Grid, list[Level]]:
    """The control lattice and the levels; for a 1 mm head, 12 mm, and samples at 10 to 2 mm."""
    size, voxel = region.mean_extent, region.spacing.min()
    control = max(size / CONTROLS_ACROSS, FEWEST_VOXELS_PER_CONTROL * voxel)
    finest = max(size / SAMPLES_ACROSS[region.dim], voxel)
    if region.dim == 3:
        levels = [
            Level(0.8 * control, control / 3, steps=6, distrust=6),
            Level(control / 2, control / 6, steps=6, distrust=6),
            Level(control / 3, control / 12, steps=4, global_term=False, distrust=6),
            Level(finest, 0.35 * finest, steps=8, global_term=False, distrust=2),
        ]
    else:  # a slice holds far less evidence, and its steps cost little
        levels = [
            Level(0.4 * control, control / 3, steps=10, distrust=1.5),
            Level(control / 4, control / 6, steps=10, distrust=1.5),
            Level(control / 6, control / 12, steps=10, distrust=1.5),
            Level(finest, 0.35 * finest, steps=14, global_term=False),
        ]
    return region.covering(region.spacing.clip(control), margin=2), levels


def difference_levels(region: Grid, lattice: Grid) -> list[Level]:
    """For scans of one contrast, however noisy: every level looks at all the finest samples."""
    control = float(lattice.spacing.min())
    finest = max(region.mean_extent / SAMPLES_ACROSS[region.dim], region.spacing.min())
    return [
        Level(finest, blur, steps, global_term=False, local_term=False, difference_term=True)
        for blur, steps in ((control / 3, 3), (control / 6, 3), (0.9 * finest, 4))
    ]


def for_spread(levels: list[Level], spread: float) -> list[Level]:
    """The levels, made more careful where the evidence lies in a few patches.

    Blur moves the apparent edge of a thin structure, and differently in each contrast. Across a
    head those errors cancel. Around one vessel they do not, so blurred levels count for little,
    and the finest is left sharp and also asks the intensities of the whole image.
    """
    sparsity = min((DENSE - spread) / (DENSE - SPARSE), 1)
    if sparsity <= 0:
        return levels
    *coarse, finest = levels
    return [
        *(replace(level, distrust=level.distrust * 20**sparsity) for level in coarse),
        replace(
            finest,
            blur=finest.blur * (1 - sparsity),
            distrust=finest.distrust * 3**sparsity,
            global_term=sparsity > 0.5,
            mixture=max(finest.mixture, 0.3 * sparsity),
            sparse=True,
        ),
    ]
