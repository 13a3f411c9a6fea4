"""The rest of a neck, as a scan without background suppression shows it.

Like the arteries, it is a function of position, so a misaligned scan needs no interpolation.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

# Muscle, fat, gland or lymph node, and venous blood. In every contrast one of them looks like a
# part of the artery.
SIGNALS = {
    "T1": (0.40, 0.88, 0.52, 0.12),
    "T1c": (0.46, 0.84, 0.72, 0.24),
    "T2": (0.28, 0.66, 0.60, 0.14),
    "TOF": (0.30, 0.38, 0.32, 0.50),
}
WAVES, VEINS, TEXTURE, EDGE_MM = 12, 3, 0.08, 0.3
# Wavelengths in mm, across the neck, of the fat planes, the glands and the texture.
WAVELENGTHS = 30, 24, 7


@dataclass(frozen=True)
class Clutter:
    """Muscles between planes of fat, glands, and veins beside each artery.

    Attributes:
        waves: (3, WAVES, 4): wave vector and phase, for each of `WAVELENGTHS`.
        veins: (veins, 6): a point on the centre line, its two slopes, and the radius.
    """

    waves: np.ndarray
    veins: np.ndarray

    @classmethod
    def random(cls, forks: list[np.ndarray], rng: np.random.Generator) -> Self:
        # Everything in a neck is long along its axis.
        vectors = rng.normal(0, [0.7, 0.7, 0.25], (3, WAVES, 3))
        vectors *= 2 * np.pi / np.reshape(WAVELENGTHS, (3, 1, 1))
        veins = []
        for fork in forks:
            for radius in (rng.uniform(3.5, 5.5), *rng.uniform(0.9, 1.8, VEINS - 1)):
                angle, away = rng.uniform(0, 2 * np.pi), radius + rng.uniform(8, 12)
                point = fork + away * np.array([np.cos(angle), np.sin(angle), 0])
                veins.append([*point, *rng.normal(0, 0.12, 2), radius])
        phases = rng.uniform(0, 2 * np.pi, (3, WAVES, 1))
        return cls(np.concatenate([vectors, phases], -1).astype("f4"), np.array(veins, "f4"))

    def draw(self, points: np.ndarray, signals: np.ndarray) -> np.ndarray:
        """Noise-free intensities at (3, x, y, z) points."""
        muscle, fat, gland, blood = signals
        planes, glands, texture = (
            sum(np.cos(np.tensordot(wave[:3], points, 1) + wave[3]) for wave in waves)
            * (2 / WAVES) ** 0.5
            for waves in self.waves
        )
        values = muscle + expit(15 * (glands - 1)) * (gland - muscle)
        values += expit(15 * (0.3 - np.abs(planes))) * (fat - values)
        values *= 1 + TEXTURE * texture
        for x, y, z, *slopes, radius in self.veins:
            along = points[2] - z
            across = np.hypot(points[0] - x - slopes[0] * along, points[1] - y - slopes[1] * along)
            values += expit((radius - across) / EDGE_MM) * (blood - values)
        return np.asarray(values, float)
