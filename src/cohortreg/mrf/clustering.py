"""Clustering by LP stabilities (Komodakis et al. 2008), which minimises Glocker et al.'s Eq. 2.

The dual of the clustering LP gives each point p a pseudo-distance h[p, q] to each candidate centre
q. A candidate's margin says how much more its penalty could be with it still a centre. Slack is
spread within each column until some margin is not negative; that point becomes a centre and leaves
the problem. It ends when no margin will get there.
"""

import numpy as np
from numba import njit

MOST_ROUNDS = 3000
# Of the dual's value: a round that gains less has converged.
TOLERANCE = 1e-5
BLOCK = 64


@njit(cache=True)
def _two_smallest(row: np.ndarray) -> tuple[float, float]:
    first = second = np.inf
    for start in range(0, len(row), BLOCK):
        # Counting compiles to vector instructions, and rules out most blocks.
        block, smaller = row[start : start + BLOCK], 0
        for q in range(len(block)):
            smaller += block[q] < second
        if smaller:
            for value in block:
                if value < second:
                    first, second = min(first, value), max(first, value)
    return first, second


@njit(cache=True)
def _margins(
    distances: np.ndarray, dual: np.ndarray, free: np.ndarray, nearest: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's margin, how many points share it, and each row's two smallest entries."""
    count = len(dual)
    margins, sharers, lows = np.zeros(count), np.zeros(count), np.zeros((count, 2))
    for p in np.flatnonzero(free):
        row, floors = dual[p], distances[p]
        low, second = _two_smallest(row)
        served = nearest[p] <= low
        lows[p, 0], lows[p, 1] = low, second
        for q in range(count):
            value, floor = row[q], floors[q]
            margins[q] += (second if value == low else max(low, floor)) - value
            sharers[q] += (low >= floor) & (not served)
        # A point's own entry has no floor, and always takes a share.
        margins[p] -= 0.0 if row[p] == low else max(low, floors[p]) - low
        sharers[p] += not (low >= floors[p] and not served)
    return margins, sharers, lows


@njit(cache=True)
def _distribute(
    distances: np.ndarray,
    dual: np.ndarray,
    free: np.ndarray,
    nearest: np.ndarray,
    shares: np.ndarray,
    lows: np.ndarray,
) -> None:
    for p in np.flatnonzero(free):
        row, floors, low, second = dual[p], distances[p], lows[p, 0], lows[p, 1]
        served, own = nearest[p] <= low, (second if row[p] == low else low) + shares[p]
        for q in range(len(row)):
            raised = (second if row[q] == low else low) + shares[q]
            value = max(low, floors[q]) if served or low < floors[q] else raised
            row[q] = value if free[q] else floors[q]
        row[p] = own


def cluster(distances: np.ndarray, penalty: float) -> np.ndarray:
    """Each point's centre, for symmetric distances with zeros on their diagonal."""
    count = len(distances)
    dual, free, nearest = distances + 0.0, np.ones(count, bool), np.full(count, np.inf)
    np.fill_diagonal(dual, penalty)
    best, reached = np.inf, -np.inf
    for _ in range(MOST_ROUNDS + count):
        margins, sharers, lows = _margins(distances, dual, free, nearest)
        centre, value = np.where(free, margins, -np.inf).argmax(), lows[:, 0].sum()
        converged, reached = value - reached <= TOLERANCE * abs(value), value
        if margins[centre] < 0 and not converged:
            _distribute(distances, dual, free, nearest, -margins / sharers.clip(1), lows)
            continue
        if converged:
            # The LP is fractional, or ties hide a margin. Any centre that pays its way will do.
            centre = np.where(free, np.minimum(distances, nearest).sum(1), np.inf).argmin()
        served = np.minimum(nearest, distances[centre])
        cost = served.sum() + penalty * (count - free.sum() + 1)
        if converged and cost >= best:
            break
        best, nearest, free[centre], reached = cost, served, False, -np.inf
        dual[np.diag_indices(count)] += dual[centre] - distances[centre]
        dual[:, centre] = distances[:, centre]
        if not free.any():
            break
    centres = np.flatnonzero(~free)
    chosen = centres[distances[:, centres].argmin(1)]
    chosen[centres] = centres
    return chosen
