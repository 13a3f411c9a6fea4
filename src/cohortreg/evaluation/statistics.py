"""Intervals and paired tests over test cases."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% Student interval, which is NaN for one case."""

    cases: int
    mean: float
    low: float
    high: float


def estimate(values: ArrayLike) -> Estimate:
    values = np.asarray(values, dtype=float)
    mean, cases = float(values.mean()), len(values)
    reach = stats.t.ppf(0.975, cases - 1) * stats.sem(values) if cases > 1 else np.nan
    return Estimate(cases, mean, mean - reach, mean + reach)


def signed_rank(differences: ArrayLike) -> float:
    """Wilcoxon's two-sided p."""
    return float(stats.wilcoxon(differences).pvalue) if np.any(differences) else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected for making all these tests at once."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [float(p) for p in corrected.clip(max=1)[np.argsort(order)]]
