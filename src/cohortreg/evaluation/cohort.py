"""Doubts that only the rest of the cohort can raise."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from cohortreg.evaluation.outcome import Outcome

FEWEST_SUBJECTS = 6
# A match must fall this many robust standard deviations, and this share, below the median.
DEVIATIONS, SHARE = 4.0, 0.25
MAD_TO_DEVIATION = 1.4826


def _matches(outcome: Outcome) -> dict[str, float]:
    return {name: value for name, metric, value in outcome.metrics() if metric == "match"}


def flag_outliers(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Mark subjects whose match is far below what the same contrast reaches in the others.

    Sharp scans match so well that a wrong one can still pass the threshold that suits all scans.
    """
    matches = defaultdict(list)
    for outcome in outcomes:
        for name, match in _matches(outcome).items():
            matches[outcome.method, name].append(match)
    usual = {}
    for key, values in matches.items():
        if len(values) >= FEWEST_SUBJECTS:
            median = statistics.median(values)
            deviation = MAD_TO_DEVIATION * statistics.median(abs(v - median) for v in values)
            usual[key] = median, median - max(DEVIATIONS * deviation, SHARE * median)

    def judged(outcome: Outcome) -> Outcome:
        doubts = [
            f"{name} matches far worse than in the other subjects ({match:.2f}, not {norm[0]:.2f})"
            for name, match in _matches(outcome).items()
            if (norm := usual.get((outcome.method, name))) and match < norm[1]
        ]
        if outcome.status == "ok" and doubts:
            return replace(outcome, status="check", reason="; ".join(doubts))
        return outcome

    return [judged(outcome) for outcome in outcomes]
