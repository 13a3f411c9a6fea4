"""Which subjects are registered to each other. The Snakefile checks this too, so it stays light."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cohortreg.errors import InputError
from cohortreg.io.bids import find_scans
from cohortreg.io.sheet import Subject, read_sheet

# Tuning leaves out a third of them and one more, and must still have three to learn from.
FEWEST_SUBJECTS = 7


def chosen_subjects(source: Mapping[str, Any]) -> tuple[list[str], list[Subject]]:
    """The good and the poor contrast, and the subjects that have both, led by the template."""
    path = Path(source["sheet"])
    sheet = find_scans(path) if path.is_dir() else read_sheet(path)
    good, *others = sheet.reference_first(source["good"], "config")
    poor = sheet.reference_first(source["poor"] or others[0], "config")[0]
    if poor == good:
        raise InputError(f"config: good and poor are both {good}; name two contrasts")
    subjects = [s for s in sheet.subjects if good in s.files and poor in s.files]
    if len(subjects) < FEWEST_SUBJECTS:
        raise InputError(
            f"{path}: has {len(subjects)} subjects with {good} and {poor}; "
            f"leaving each out in turn needs {FEWEST_SUBJECTS}"
        )
    if source["template"] not in (subject.id for subject in subjects):
        raise InputError(
            f"config: template is {source['template']!r}, which is no subject with {good} and "
            f"{poor}; name one, such as {subjects[0].id}"
        )
    return [good, poor], sorted(subjects, key=lambda subject: subject.id != source["template"])
