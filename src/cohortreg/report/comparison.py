"""The tables of one data set, all from its rows of the long-form metrics."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

import pandas as pd

from cohortreg.evaluation.statistics import estimate, holm, signed_rank
from cohortreg.report.table import Table

# The `method` of the true transforms' Dice.
SIMULATOR = "simulator"
PAPERS_METHOD = "gmm-coregnet"
STANDARDS = ("identity", "syn", PAPERS_METHOD, "joint")
SOURCE = " Published: Li et al. 2024, on their own data."
PAIRED = (
    "paired differences with 95% intervals, and Wilcoxon's signed-rank p, also corrected by Holm's "
    "method for all tests in this table."
)
Row = dict[str, object]


def is_ablation(row: str) -> bool:
    return row.startswith(f"{PAPERS_METHOD}-no-")


def fixed(value: float, digits: int) -> object:
    """A number that keeps its trailing zeros, and is still no text to a spreadsheet."""
    return Decimal(f"{value:.{digits}f}") if value == value else ""


def interval(values: pd.Series, digits: int, name: str, ends: str = "") -> Row:
    found = estimate(values)
    numbers = {name: found.mean, f"{ends}low": found.low, f"{ends}high": found.high}
    return {column: fixed(number, digits) for column, number in numbers.items()}


def paired_table(title: str, differences: Sequence[tuple[Row, pd.Series]]) -> Table:
    """Each row, with the mean and the significance of its differences."""
    p_values = [signed_rank(gap) for _, gap in differences]
    rows = [
        row
        | {"Cases": len(gap), **interval(gap, 3, "Difference")}
        | {"p": float(f"{p:.2g}"), "p, Holm": float(f"{corrected:.2g}")}
        for (row, gap), p, corrected in zip(differences, p_values, holm(p_values), strict=True)
    ]
    return Table(f"{title}: {PAIRED}", rows)


@dataclass(frozen=True)
class Measured:
    """One data set's rows of the long-form metrics."""

    title: str
    metrics: pd.DataFrame

    @property
    def methods(self) -> list[str]:
        return [method for method in self.metrics["method"].unique() if method != SIMULATOR]

    def values(self, method: str, metric: str, structure: str = "all") -> pd.Series:
        """By case."""
        keys = self.metrics[["method", "metric", "structure"]]
        return self.metrics[(keys == [method, metric, structure]).all(axis=1)].set_index("case")[
            "value"
        ]


@dataclass(frozen=True)
class Comparison(Measured):
    """All methods on one data set of groups.

    Attributes:
        structures: in the order of the columns, without `all`.
        published: Dice by metric, method and column.
    """

    structures: list[str]
    published: Mapping[str, Mapping[str, Mapping[str, float]]]

    def _dice_row(self, method: str, metric: str = "dice") -> Row:
        row: Row = {"Method": method, **interval(self.values(method, metric), 2, "Avg")}
        row |= {s: fixed(self.values(method, metric, s).mean(), 2) for s in self.structures}
        trained = "segmentation_" * (metric == "segmentation_dice")
        steps = self.values(method, f"{trained}steps")
        mark = " (undertrained)" * int(self.values(method, f"{trained}undertrained").sum())
        row["Steps"] = f"{steps.iloc[0]:.0f}{mark}" if len(steps) else ""
        published = self.published.get(metric, {}).get(method, {})
        return row | {f"Published {k}": fixed(v, 2) for k, v in published.items()}

    def dice(self, methods: list[str], subject: str) -> Table:
        ceiling = self._dice_row(SIMULATOR, "dice_ceiling") | {"Method": "(true transforms)"}
        source = SOURCE * ("dice" in self.published)
        return Table(
            f"{self.title}: {subject}. Dice in % over all pairs of contrasts, on "
            f"{len(self.values(methods[0], 'dice'))} test cases. Avg is each case's mean over the "
            f"structures that it has, with a 95% interval from low to high.{source}",
            [*map(self._dice_row, methods), ceiling],
        )

    def segmentation(self) -> Table:
        metric = "segmentation_dice"
        cases, source = (
            len(self.values(self.methods[0], metric)),
            SOURCE * (metric in self.published),
        )
        return Table(
            f"{self.title}: Dice in % of TransBTS against the reference's labels, trained and "
            f"tested on scans that each method aligned; {cases} test cases, with a 95% interval "
            f"from low to high.{source}",
            [self._dice_row(method, metric) for method in self.methods],
        )

    def accuracy(self) -> Table:
        rows = [
            {
                "Method": method,
                **interval(self.values(method, "error_mm"), 3, "Error, mm", "Error "),
                **interval(self.values(method, "surface_mm"), 3, "Surface, mm", "Surface "),
                "Cases folded": int((self.values(method, "folded_voxels") > 0).sum()),
                "Folded voxels": fixed(self.values(method, "folded_voxels").mean(), 1),
                **interval(self.values(method, "seconds"), 3, "Seconds", "Seconds "),
                "Training, min": fixed(self.values(method, "training_seconds").mean() / 60, 1),
            }
            for method in self.methods
        ]
        return Table(
            f"{self.title}: means for a test case, with 95% intervals. Times are warm and in "
            "memory, with no linear stage.",
            rows,
        )

    def by_structure(self) -> Table:
        rows = [
            {"Method": method, "Structure": structure, "Cases": len(dice)}
            | interval(dice, 2, "Dice", "Dice ")
            | interval(surface, 3, "Surface, mm", "Surface ")
            for method in self.methods
            for structure in self.structures
            if len(surface := self.values(method, "surface_mm", structure))
            if len(dice := self.values(method, "dice", structure))
        ]
        return Table(f"{self.title}: each structure, with 95% intervals.", rows)

    def _differences(self, method: str, other: str) -> Iterator[tuple[Row, pd.Series]]:
        overlaps = itertools.product(("dice", "segmentation_dice"), ("all", *self.structures))
        for metric, structure in (*overlaps, ("error_mm", "all")):
            gap = self.values(method, metric, structure) - self.values(other, metric, structure)
            if len(gap):
                yield (
                    {"Method": method, "Minus": other, "Metric": metric, "Structure": structure},
                    gap,
                )

    def paired(self) -> Table:
        standards = [method for method in STANDARDS if method in self.methods]
        pairs = [
            (method, other)
            for number, other in enumerate(standards)
            for method in self.methods
            if method not in standards[: number + 1]
        ]
        found = [difference for pair in pairs for difference in self._differences(*pair)]
        return paired_table(self.title, found)

    def tables(self) -> dict[str, Table]:
        ablated = [method for method in self.methods if is_ablation(method)]
        whole = [method for method in self.methods if method not in ablated]
        tables, measured = {"paired": self.paired()}, set(self.metrics["metric"])
        if "segmentation_dice" in measured:
            tables["segmentation"] = self.segmentation()
        if "dice" in measured:
            tables["dice"] = self.dice(whole or ablated, "registration")
            tables |= {"accuracy": self.accuracy(), "structures": self.by_structure()}
        if "dice" in measured and ablated and PAPERS_METHOD in whole:
            tables["ablation"] = self.dice([PAPERS_METHOD, *ablated], "without an auxiliary loss")
        return {name: table for name, table in tables.items() if table.rows}
