"""What became of each subject, as the tables and the report show it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cohortreg.evaluation.status import STATUSES

METRIC_COLUMNS = ("dataset", "method", "case", "structure", "metric", "value")
# Each of these stands in the summary as its worst value over the subject's moving scans.
WORST_OF = {
    "match_before": min,
    "match": min,
    "overlap": min,
    "rotation_deg": max,
    "shift_mm": max,
    "deformation_mm": max,
    "jacobian_min": min,
}
TRUTH_METRICS = ("error_mm", "dice", "folded_voxels")


@dataclass(frozen=True)
class Outcome:
    """One subject under one method.

    Attributes:
        record: its `registration.json`; None if it failed or was skipped.
        scores: (structure, metric, value) against ground truth, where there is any.
        pictures: the folder with the pictures that the record names.
    """

    subject: str
    method: str
    status: str
    reason: str
    record: Mapping[str, Any] | None = None
    scores: Sequence[tuple[str, str, float]] = field(default_factory=list)
    pictures: Path | None = None

    def metrics(self) -> Iterator[tuple[str, str, float]]:
        """Every figure as (structure, metric, value); diagnostics have a contrast for structure."""
        yield from self.scores
        if self.record:
            yield "all", "seconds", self.record["seconds"]
            for name, moving in self.record["moving"].items():
                yield from ((name, *figure) for figure in moving["diagnostics"].items())

    def figures(self) -> dict[str, float]:
        """One value for each column of the summary."""
        figures = {metric: value for structure, metric, value in self.scores if structure == "all"}
        if self.record:
            scans = [moving["diagnostics"] for moving in self.record["moving"].values()]
            figures |= {key: worst(scan[key] for scan in scans) for key, worst in WORST_OF.items()}
            figures["seconds"] = self.record["seconds"]
        return {metric: round(value, 3) for metric, value in figures.items()}

    def badness(self) -> tuple[int, float]:
        """Sorts the worst first."""
        return STATUSES.index(self.status), self.figures().get("match", 0)
