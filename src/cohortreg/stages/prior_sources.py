"""Which fields a deformation prior learns from. It stays light for the Snakefile."""

import os
from collections.abc import Sequence

from cohortreg.errors import InputError, raise_together
from cohortreg.io.sheet import Subject
from cohortreg.stages.training_set import check_complete, split_of

FEWEST_FIELDS = 3


def prior_subjects(subjects: Sequence[Subject], contrasts: Sequence[str]) -> list[Subject]:
    """Of all but the test subjects: those with a warp, or if none has, those with two scans."""
    used = [subject for subject in subjects if split_of(subject) != "test"]
    check_complete(used, [], "")
    if warped := [subject for subject in used if subject.warp]:
        raise_together(
            [
                f"subject {s.id}: warp {s.warp} does not exist; mend the path, or empty the cell"
                for s in warped
                if not os.path.isfile(str(s.warp))  # noqa: PTH113  (never raises)
            ]
        )
        used, counts = warped, {"warps": len(warped)}
    else:
        reference, *moving = contrasts or [""]
        used = [s for s in used if reference in s.files and set(moving) & set(s.files)]
        counts = {
            f"subjects with {reference} and {c}": sum(c in s.files for s in used) for c in moving
        }
    for what, count in (counts or {"warps": 0}).items():
        if count < FEWEST_FIELDS:
            raise InputError(
                f"a deformation prior needs {FEWEST_FIELDS} {what} or more outside the test split, "
                f"and the sheet has {count}"
            )
    return sorted(used, key=lambda subject: subject.id)
