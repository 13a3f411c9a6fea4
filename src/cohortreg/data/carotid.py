"""Simulated carotid MRI, standing in for the private data of Li et al. 2024.

A neck is two forking vessels on a suppressed background, or amid clutter. It is described by
distances, not voxels, so a misaligned scan is drawn at its own points with no interpolation. The
constants are frozen: they give each structure about the paper's unregistered Dice.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from cohortreg.data import clutter
from cohortreg.data.misalign import random_ffd
from cohortreg.data.simulated import SimulatedSubject, Truth
from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.image import Image, LabelMap
from cohortreg.geometry.sampling import grid_points
from cohortreg.geometry.transforms import Dense

NECK = Grid((128, 128, 32), homogeneous(np.eye(3), [-63.5, -63.5, -15.5]))
LUMEN, WALL, CALCIFICATION, LIPID, HAEMORRHAGE = range(1, 6)
# Background, then the structures in that order. Only TOF tells calcification from lumen.
SIGNALS = {
    "T1": (0.28, 0.08, 0.50, 0.08, 0.58, 0.90),
    "T1c": (0.32, 0.08, 0.68, 0.08, 0.42, 0.85),
    "T2": (0.25, 0.08, 0.58, 0.08, 0.36, 0.60),
    "TOF": (0.22, 0.92, 0.34, 0.07, 0.34, 0.66),
}
# The chance that a subject has a component, and the range of its half thickness in mm.
COMPONENTS = {HAEMORRHAGE: (0.45, 1.9, 2.6), LIPID: (0.7, 1.1, 1.6), CALCIFICATION: (0.7, 0.7, 1.1)}
CONTROL_SPACING_MM, REACH_MM = 16, 3.1
NOISE, BIAS, SIGNAL_SPREAD, EDGE_MM = 0.03, 0.1, 0.05, 0.2


@dataclass(frozen=True)
class Deposit:
    """An ellipsoid in the wall that curves around the lumen."""

    label: int
    angle: float
    height: float
    half_thickness: float


@dataclass(frozen=True)
class Artery:
    """A common carotid that forks into the internal and external ones. Lengths are in mm.

    Attributes:
        fork: the point at which the branches part.
        bends: (branch, in-plane axis, 3): amplitude, wave number and phase of the centre line.
        plaque: angle, height and extra thickness of the internal branch's thickening.
    """

    fork: np.ndarray
    heading: float
    parting: float
    lean: np.ndarray
    bends: np.ndarray
    radii: np.ndarray
    wall: float
    plaque: tuple[float, float, float]
    deposits: list[Deposit]

    @classmethod
    def random(cls, side: int, components: list[int], rng: np.random.Generator) -> Self:
        heading = rng.uniform(0, 2 * np.pi)
        angle, height = heading + rng.normal(0, 0.5), rng.uniform(-2, 3)
        deposits = []
        for label in components:
            # Haemorrhage fills the plaque's middle, and the others take a shoulder each.
            shoulder = {HAEMORRHAGE: 0, LIPID: 1, CALCIFICATION: -1}[label]
            turn = shoulder * (1.35 if HAEMORRHAGE in components else 0.6) + rng.normal(0, 0.1)
            size = rng.uniform(*COMPONENTS[label][1:])
            deposits.append(Deposit(label, angle + turn, height + rng.uniform(-2, 2), size))
        return cls(
            fork=np.array([32 * side, 0, -2]) + rng.uniform(-1, 1, 3) * [6, 10, 3],
            heading=heading,
            parting=rng.uniform(3.8, 5.2),
            lean=rng.normal(0, 0.08, 2),
            bends=rng.uniform([0.3, 0.1, 0], [1.5, 0.22, 2 * np.pi], (2, 2, 3)),
            radii=rng.uniform([3.3, 2.7, 1.9], [4.1, 3.4, 2.5]),
            wall=rng.uniform(1.5, 2.0),
            plaque=(angle, height, rng.uniform(0.5, 2.0)),
            deposits=deposits,
        )

    def _branch(self, branch: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The in-plane distance from a branch's lumen, and the angle around its centre line."""
        z = points[2]
        parted = expit((z - 3) / 3)
        away = (1 - 2 * branch) * self.parting * parted
        offsets = []
        for axis, along in enumerate((np.cos(self.heading), np.sin(self.heading))):
            trunk, own = (a * np.sin(k * z + p) for a, k, p in self.bends[[0, branch], axis])
            centre = self.lean[axis] * z + trunk + (own - trunk) * parted + away * along
            offsets.append(points[axis] - centre)
        radius = self.radii[0] + (self.radii[1 + branch] - self.radii[0]) * parted
        return np.hypot(*offsets) - radius, np.arctan2(offsets[1], offsets[0])

    def distances(self, points: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Signed distances to the structures, negative inside; later ones cover earlier ones."""
        points = points - self.fork.reshape(3, 1, 1, 1).astype(np.float32)
        (internal, angle), (external, _) = self._branch(0, points), self._branch(1, points)

        def turn(towards: float) -> np.ndarray:
            return (angle - towards + np.pi) % (2 * np.pi) - np.pi

        towards, height, extra = self.plaque
        swell = extra * np.exp(-((turn(towards) / 1.2) ** 2) - ((points[2] - height) / 8) ** 2)
        outer = np.minimum(internal - swell, external) - self.wall
        inside = []
        for deposit in self.deposits:
            size = deposit.half_thickness
            depth = size + 1  # under a fibrous cap
            across, around = internal - depth, turn(deposit.angle) * (self.radii[1] + depth)
            along = points[2] - deposit.height
            scaled = np.sqrt(across**2 + (around / 1.9) ** 2 + (along / 2.4) ** 2)
            inside.append((deposit.label, scaled - size))
            outer = np.minimum(outer, scaled - size - 0.8 * self.wall)
        return [(WALL, outer), *inside, (LUMEN, np.minimum(internal, external))]


def draw(
    arteries: list[Artery], points: np.ndarray, signals: np.ndarray, background: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """Noise-free intensities, with partial volume, and labels at (3, x, y, z) points."""
    values, labels = np.full(points.shape[1:], background), np.zeros(points.shape[1:], np.uint8)
    for artery in arteries:
        for label, distance in artery.distances(points):
            values += expit(-distance / EDGE_MM) * (signals[label] - values)
            labels[distance < 0] = label
    return values, labels


def simulate_subject(
    shape: tuple[int, ...], rng: np.random.Generator, cluttered: bool = False
) -> SimulatedSubject:
    """A neck on 1 mm voxels. A shape too narrow for both arteries is centred on one plaque."""
    components = [label for label, (chance, *_) in COMPONENTS.items() if rng.random() < chance]
    arteries = [Artery.random(side, components, rng) for side in rng.permutation([-1, 1])]
    tissues = clutter.Clutter.random([a.fork for a in arteries], rng) if cluttered else None
    grid = NECK.centred(1, shape)
    if shape[0] < NECK.shape[0]:
        towards, height, _ = arteries[0].plaque
        centre = arteries[0].fork + np.array([2 * np.cos(towards), 2 * np.sin(towards), height])
        grid = grid.moved(homogeneous(np.eye(3), centre.round()))
    points = grid_points(grid)
    scans: dict[str, Image] = {}
    labels, misalignments = {}, {}
    for name, typical in SIGNALS.items():
        shown = points
        if scans:
            vectors = random_ffd(NECK, CONTROL_SPACING_MM, REACH_MM, rng).displacement(grid)
            misalignments[name], shown = Dense(grid, vectors, np.eye(4)), points + vectors
        signals = np.array(typical) * np.exp(rng.normal(0, SIGNAL_SPREAD, len(typical)))
        if name == "T2":  # haemorrhage changes with its age
            signals[HAEMORRHAGE] *= rng.uniform(0.6, 1.4)
        if name != "TOF":
            signals[CALCIFICATION] = signals[LUMEN]
        background = signals[0]
        if tissues:
            spread = np.exp(rng.normal(0, SIGNAL_SPREAD, len(clutter.SIGNALS[name])))
            background = tissues.draw(shown.numpy(), spread * clutter.SIGNALS[name])
        values, structures = draw(arteries, shown.numpy(), signals, background)
        values *= np.exp(random_ffd(NECK, 48, 3 * BIAS, rng).displacement(grid)[0].numpy())
        real, imaginary = rng.normal(0, NOISE, (2, *shape))
        scans[name] = Image(np.hypot(values + real, imaginary).clip(0, 1).astype("f4"), grid)
        labels[name] = LabelMap(structures, grid)
    return SimulatedSubject(scans, Truth(labels.pop("T1"), misalignments, labels))
