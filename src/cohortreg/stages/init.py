"""Start a study."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cohortreg import layout
from cohortreg.errors import InputError
from cohortreg.io.atomic import write_text
from cohortreg.io.bids import find_scans
from cohortreg.io.images import open_image
from cohortreg.io.sheet import Sheet, read_sheet, write_sheet
from cohortreg.stages.outputs import check_targets

SHEET = "subjects.tsv"
MEASURED_SUBJECTS = 50
TEMPLATE = """\
{measured}format: 1
sheet: {sheet}
{reference}  # the contrast that stays still; best the sharpest one
methods: [joint]  # others include linear, pyramid-net, joint-prior, mrf and syn
linear: rigid  # the stage before the deformation: none, rigid or affine
device: auto  # auto, cpu, cuda or cuda:N
threads: 2  # for each subject; subjects run side by side
"""


def measure(sheet: Sheet) -> Iterator[str]:
    """A line for each contrast: how many have it, and its usual grid."""
    for contrast in sheet.contrasts:
        files = [s.files[contrast] for s in sheet.subjects if contrast in s.files]
        grids: Counter[str] = Counter()
        for file in files[:: 1 + len(files) // MEASURED_SUBJECTS]:
            try:
                grid = open_image(file).grid
                spacing = "×".join(f"{step:.2g}" for step in grid.spacing)
                grids[f"{'×'.join(map(str, grid.shape))} voxels of {spacing} mm"] += 1
            except InputError:
                grids["unreadable"] += 1
        usual = f"{'mostly ' * (len(grids) > 1)}{grids.most_common(1)[0][0]}"
        name = " ".join(contrast.split())
        yield f"{name}: {len(files)} of {len(sheet.subjects)} subjects, {usual}"


def init_study(
    folder: Path, sheet_file: Path | None, bids: Path | None, demo: bool, overwrite: bool
) -> Iterator[str]:
    """Write the config and the sheet, and yield what to tell the user."""
    if (sheet_file is not None) + (bids is not None) + demo > 1:
        raise InputError("give only one of --sheet, --bids and --demo")
    config, copy = folder / layout.CONFIG, folder / SHEET
    if demo:
        check_targets([config], [], overwrite)
        write_text(config, (layout.bundle() / "config" / layout.CONFIG).read_text())
    else:
        if sheet_file is None and bids is None and copy.is_file():
            sheet_file = copy
        in_place = sheet_file is not None and sheet_file.resolve() == copy.resolve()
        check_targets([config] if in_place else [copy, config], [], overwrite)
        sheet = read_sheet(sheet_file) if sheet_file else find_scans(bids) if bids else None
        measured = list(measure(sheet)) if sheet else []
        if not in_place:
            write_sheet(copy, sheet or Sheet(["T1", "T2"], []))
        reference = f"reference: {json.dumps(sheet.contrasts[0])}" if sheet else "# reference: T1"
        comments = "".join(f"# {line}\n" for line in measured)
        write_text(config, TEMPLATE.format(measured=comments, sheet=SHEET, reference=reference))
        yield from measured or [
            f"Add a row for each subject to {copy}, and a column for each contrast."
        ]
    yield f"Check {config}, then: cohortreg run {shlex.quote(str(folder))}"
