"""The tables of one data set of Glocker et al. 2009, all from its rows of the long-form metrics."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cohortreg.report.comparison import Measured, Row, fixed, interval, paired_table
from cohortreg.report.table import Table

HEADINGS = {
    "abd": "ABD",
    "error_mm": "Error",
    "good_ncc": "NCC of good scans",
    "seconds": "Seconds",
}
# Each row that starts with the first is compared with those, if the data set has them.
RIVALS = {"mrf-prior": ("mrf", "prior-mean"), "joint-prior": ("joint", "mrf-prior", "prior-mean")}
FIXED = "-fixed"


@dataclass(frozen=True)
class PairComparison(Measured):
    """All methods on one data set of pairs.

    Attributes:
        published: the mean and the deviation of the ABD, by row.
    """

    published: Mapping[str, Sequence[float]]

    @property
    def scored(self) -> list[str]:
        return [metric for metric in HEADINGS if metric in set(self.metrics["metric"])]

    def _row(self, method: str) -> Row:
        row: Row = {"Method": method}
        for metric in self.scored[:-1]:
            values, name = self.values(method, metric), HEADINGS[metric]
            row |= interval(values, 3, name, f"{name} ") | {f"{name} SD": fixed(values.std(), 3)}
        row["Seconds"] = fixed(self.values(method, "seconds").mean(), 3)
        printed = zip(
            ("Published ABD", "Published SD"), self.published.get(method, ()), strict=False
        )
        return row | {name: fixed(value, 2) for name, value in printed}

    def accuracy(self) -> Table:
        source = " Published: Glocker et al. 2009, on their own generator." * bool(self.published)
        return Table(
            f"{self.title}: means over {len(self.values(self.methods[0], 'seconds'))} test pairs, "
            f"with 95% intervals. Distances are in mm; times are warm and in memory.{source}",
            [*map(self._row, self.methods)],
        )

    def _rivalries(self) -> Iterator[tuple[str, str]]:
        for method in self.methods:
            rivals = next((own for start, own in RIVALS.items() if method.startswith(start)), ())
            rivals = (f"mrf{FIXED}",) if rivals and method.endswith(FIXED) else rivals
            yield from ((method, rival) for rival in rivals if rival in self.methods)

    def paired(self) -> Table:
        found = []
        for (method, rival), metric in itertools.product(self._rivalries(), self.scored[:-1]):
            own, other = self.values(method, metric), self.values(rival, metric)
            row: Row = {"Method": method, "Minus": rival, "Metric": metric}
            row |= {
                "Ratio": fixed(own.mean() / other.mean(), 3),
                "Lower in": int((own < other).sum()),
            }
            found.append((row, own - other))
        return paired_table(self.title, found)

    def tables(self) -> dict[str, Table]:
        return {"accuracy": self.accuracy(), "paired": self.paired()}
