"""Find subjects, sessions and contrasts in a BIDS folder."""

from collections import Counter
from pathlib import Path

from cohortreg import layout
from cohortreg.errors import InputError
from cohortreg.io.sheet import Sheet, Subject

NOT_CONTRASTS = ("defacemask", "mask", "dseg", "probseg")
BEST_REFERENCES = ("T1w", "T2w")


def find_scans(root: Path) -> Sheet:
    """One row for each session of each subject, and a column for each kind of anatomical scan.

    Other entities stay in the column's name, as in `ce-gad_T1w`, so no scan is dropped.
    """
    rows: dict[str, dict[str, Path]] = {}
    for file in sorted([*root.glob("sub-*/anat/sub-*"), *root.glob("sub-*/ses-*/anat/sub-*")]):
        parts = [
            p for p in layout.image_name(file).split("_") if not p.startswith(("sub-", "ses-"))
        ]
        if not file.name.endswith((".nii", ".nii.gz")) or not parts:
            continue
        if parts[-1] not in NOT_CONTRASTS and "part-phase" not in parts:
            subject = "_".join(file.relative_to(root).parts[:-2])
            rows.setdefault(subject, {})["_".join(parts)] = file
    counts = Counter(column for files in rows.values() for column in files)
    if len(counts) < 2:
        raise InputError(
            f"{root}: has {len(counts)} kinds of scan under sub-*/[ses-*/]anat, and two are "
            "needed; name the top folder of a BIDS data set"
        )

    def rank(column: str) -> tuple:
        """The reference comes first: the commonest scan, and among those the plainest T1."""
        preferred = [not column.endswith(suffix) for suffix in BEST_REFERENCES]
        return -counts[column], preferred, len(column), column

    return Sheet(sorted(counts, key=rank), [Subject(id, files) for id, files in rows.items()])
