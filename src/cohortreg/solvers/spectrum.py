"""How smooth a deformation is, learned from the scans being registered.

The spline coefficients are a sum of cosine modes, each a Gaussian whose variance depends only on
its wavelength. Those variances are re-estimated from the fit by MacKay's evidence update. On
aligned scans they collapse and nothing moves; under a rough deformation the short waves open up.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cohortreg.geometry.grid import Grid
from cohortreg.geometry.separable import as_tensor, blur


class Matern(NamedTuple):
    """A smooth random field; both lengths are in control spacings."""

    amplitude: float
    length: float


BANDS = 14
# First guesses: for most scans, and for those that turn out to be strongly deformed.
GENTLE, ROUGH = Matern(0.35, 2.5), Matern(1.0, 1.5)
# Broad motion is never ruled out, so that the linear stage's last error can be undone.
FLOOR = Matern(0.008, 16.0)
LEARNING_RATE = 0.7
QUANTILES = 12


class Spectrum:
    """The variance of each mode of each moving image, in mm².

    Attributes:
        variance: (moving, 1, *lattice.shape).
    """

    def __init__(self, lattice: Grid, moving: int, device: torch.device, guess: Matern) -> None:
        self._lattice = lattice
        unit = lattice.spacing.min()
        fractions = np.meshgrid(*(np.arange(n) / n for n in lattice.shape), indexing="ij")
        frequency = np.pi * np.linalg.norm(
            np.stack(fractions, -1) * unit / lattice.spacing, axis=-1
        )
        bands = np.linspace(0, frequency.max(), BANDS)
        membership = (1 - np.abs(frequency.ravel() - bands[:, None]) / bands[1]).clip(0)
        self._membership = as_tensor(membership, device)
        # The share of a mode's power that the spline passes on to the field.
        self._gain = as_tensor(np.prod(np.sinc(np.array(fractions) / 2) ** 8, axis=0), device)

        def matern(at: np.ndarray, amplitude: float, length: float) -> np.ndarray:
            power = [
                (1 + (k * length) ** 2 / 5) ** (-2.5 - lattice.dim / 2) for k in (at, frequency)
            ]
            return (amplitude * unit) ** 2 * power[0] / power[1].sum()

        self._floor = as_tensor(matern(frequency, *FLOOR), device)
        start = np.log(matern(bands, *guess))
        self._log_bands = as_tensor(np.tile(start, (moving, 1)), device)
        self._spread_over_modes()

    def _spread_over_modes(self) -> None:
        variance = (self._log_bands @ self._membership).exp()
        self.variance = variance.view(-1, 1, *self._lattice.shape) + self._floor

    def learn(self, modes: Tensor, information: Tensor, cells: Grid) -> None:
        """Move each band's variance toward the power that the data put in it.

        Args:
            modes: (moving, d, *lattice.shape), the present fit.
            information: (moving, *cells.shape), each patch's curvature along one axis.
        """
        # How far the data pin a mode down differs from place to place, so average over places.
        smooth = blur(information, (0.8 * self._lattice.spacing / cells.spacing).tolist())
        ordered = smooth.flatten(1)[:, :: 1 + cells.size // 4000].sort().values
        ranks = (torch.arange(QUANTILES, device=modes.device) + 0.5) * ordered.shape[1] / QUANTILES
        cells_in_lattice = float(self._lattice.extent.prod() / cells.spacing.prod())
        precision = ordered[:, ranks.long(), None] * cells_in_lattice
        signal = precision * (self.variance * self._gain).flatten(2)
        determined = (signal / (1 + signal)).mean(1) * (cells.size / cells_in_lattice)
        power = (modes.square().mean(1, keepdim=True) / self.variance).flatten(1)
        found, expected = (x @ self._membership.T + 0.1 for x in (power, determined))
        change = LEARNING_RATE * (found / expected).log().clamp(-2, 2)
        # Shorter waves never get more power than longer ones: that would be fitting noise.
        self._log_bands = (self._log_bands + change).cummin(1).values
        self._spread_over_modes()
