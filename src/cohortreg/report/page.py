"""One offline page, for one subject or a cohort."""

import base64
import mimetypes
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from cohortreg.evaluation.outcome import Outcome
from cohortreg.evaluation.status import STATUSES
from cohortreg.report import colours
from cohortreg.version import __version__

# Past this, the page would be too large to send, and the best subjects' pictures are linked.
EMBEDDED_BYTES = 15 * 2**20
# Heading, number format and meaning.
COLUMNS = {
    "error_mm": ("Error, mm", "%.2f", "Mean distance from the known answer."),
    "dice": ("Dice, %", "%.1f", "Tissue overlap, over all pairs of contrasts."),
    "match_before": ("Match before", "%.2f", "The match where the headers put the scans."),
    "match": ("Match", "%.2f", "How well fine edges meet once aligned: 0 by chance, 1 at best."),
    "overlap": ("Overlap", "%.2f", "Share of the reference's anatomy that the scan covers."),
    "rotation_deg": ("Turn, °", "%.1f", "Rotation found by the linear stage."),
    "shift_mm": ("Shift, mm", "%.1f", "How far the linear stage moves the anatomy's centre."),
    "deformation_mm": ("Deformation, mm", "%.2f", "Mean displacement after the linear stage."),
    "jacobian_min": ("Least Jacobian", "%.2f", "Strongest compression; 0 or less is a fold."),
    "seconds": ("Seconds", "%.1f", "Time of the method alone, without files."),
}


class PictureSources:
    """Embeds pictures in the order asked for, until the page is full; then links them."""

    def __init__(self, page: Path, room: float) -> None:
        self._folder, self._room, self.linked = page.parent, room, False

    def __call__(self, path: Path) -> str:
        if self._room > 0 and path.is_file():
            encoded = base64.b64encode(path.read_bytes()).decode()
            self._room -= len(encoded)
            return f"data:{mimetypes.guess_type(path)[0]};base64,{encoded}"
        self.linked = True
        return quote(path.relative_to(self._folder).as_posix())


def render(
    outcomes: Sequence[Outcome],
    page: Path,
    simulated: bool = False,
    room: float = EMBEDDED_BYTES,
    learned: Mapping[str, Path] | None = None,
) -> str:
    """The HTML of a page that will be stored at `page`, with the worst subjects first.

    Args:
        learned: pictures of what was learned from the cohort, by their captions.
    """
    methods = list(dict.fromkeys(outcome.method for outcome in outcomes))
    ordered = sorted(
        outcomes, key=lambda o: (STATUSES.index(o.status), methods.index(o.method), o.badness())
    )
    rows = [(outcome, outcome.figures()) for outcome in ordered]
    columns = {key: c for key, c in COLUMNS.items() if any(key in figures for _, figures in rows)}
    spreads = {
        method: {
            key: values
            for key in columns
            if (values := [f[key] for o, f in rows if o.method == method and key in f])
        }
        for method in methods
    }
    counts = Counter(outcome.status for outcome in outcomes)
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["median"] = statistics.median
    return environment.get_template("report.html").render(
        rows=rows,
        columns=columns,
        spreads=spreads,
        subjects=len({outcome.subject for outcome in outcomes}),
        counts={status: counts[status] for status in STATUSES if counts[status]},
        records={o.method: o.record for o in reversed(outcomes) if o.record},
        source=PictureSources(page, room),
        simulated=simulated,
        learned=learned or {},
        colours=colours,
        version=__version__,
    )
