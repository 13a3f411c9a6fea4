"""Plant failures in subjects that are known to be good, and count how many are flagged.

Each subject is registered alone, so only the checks that work for a cohort of one are measured.
They are counted as shipped, and with the least match chosen on all the other people. Rows whose
ids agree up to a `_` are one person.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import binomtest

import cohortreg
from cohortreg.evaluation.status import LEAST_MATCH, subject_concerns
from cohortreg.geometry.grid import homogeneous
from cohortreg.io.sheet import read_sheet

GOOD = "good"
THRESHOLDS = np.arange(0.05, 0.9, 0.005).round(3)


@dataclass(frozen=True)
class Result:
    person: str
    kind: str
    diagnostics: dict[str, dict[str, float]]

    def flagged(self, least_match: float) -> bool:
        return bool(subject_concerns(self.diagnostics, least_match))


def variants(
    own: Path, another: Path, other_part: Path | None, rng: np.random.Generator
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each kind of case, with its arguments for `register`."""
    image = nib.load(own)
    values = image.get_fdata(dtype=np.float32)
    yield GOOD, {"moving": own}
    yield "another person", {"moving": another}
    if other_part:
        yield "another body part", {"moving": other_part}
    flipped = np.flip(values, np.abs(image.affine[0, :3]).argmax())
    yield "left-right flip", {"moving": nib.Nifti1Image(flipped, image.affine)}
    # As strong in a voxel of 16 mm³ whatever the scan's own are, since small voxels average out.
    strength = 0.3 * np.sqrt(16 / abs(np.linalg.det(image.affine))).clip(1)
    noise = rng.normal(0, strength * np.percentile(values, 99), values.shape)
    yield "heavy noise", {"moving": nib.Nifti1Image(np.abs(values + noise), image.affine)}
    axis, direction = (v / np.linalg.norm(v) for v in rng.normal(size=(2, 3)))
    lost = homogeneous(Rotation.from_rotvec(30 * axis, degrees=True).as_matrix(), 30 * direction)
    moved = nib.Nifti1Image(values, lost @ image.affine)
    yield "lost rigid stage", {"moving": moved, "linear": "none"}


def best_threshold(results: list[Result]) -> float:
    """The middle of those with the least sum of the rates of misses and of false alarms."""
    good, bad = ([r for r in results if (r.kind == GOOD) == wanted] for wanted in (True, False))
    errors = np.array(
        [
            np.mean([r.flagged(t) for r in good]) + np.mean([not r.flagged(t) for r in bad])
            for t in THRESHOLDS
        ]
    )
    return float(np.median(THRESHOLDS[errors <= errors.min() + 1e-9]))


def count(title: str, results: list[Result], thresholds: dict[str, float]) -> None:
    flags = defaultdict(list)
    for result in results:
        flags[result.kind].append(result.flagged(thresholds[result.person]))
    flags["all failures"] = [flag for kind in flags if kind != GOOD for flag in flags[kind]]
    print(
        f"\n{title}, least match {min(thresholds.values()):.3f} to {max(thresholds.values()):.3f}"
    )
    for kind, found in flags.items():
        low, high = binomtest(sum(found), len(found)).proportion_ci()
        print(
            f"{kind}: {sum(found)} of {len(found)} flagged (95% interval {low:.0%} to {high:.0%})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheet", type=Path, help="with 3D NIfTI files; two contrasts are used")
    parser.add_argument("--other-part", type=Path, help="a scan of another body part")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    sheet, rng = read_sheet(options.sheet), np.random.default_rng(options.seed)
    (reference, moving), results = sheet.contrasts[:2], []
    people = [subject.id.split("_")[0] for subject in sheet.subjects]
    for number, (person, subject) in enumerate(zip(people, sheet.subjects, strict=True)):
        other = next(n for n in range(number - 1, -len(people), -1) if people[n] != person)
        scans = subject.files[moving], sheet.subjects[other].files[moving]
        for kind, arguments in variants(*scans, options.other_part, rng):
            found = cohortreg.register(
                subject.files[reference], threads=options.threads, **arguments
            )
            print(subject.id, kind, found.status, found.diagnostics(), sep="\t", flush=True)
            results.append(Result(person, kind, {moving: found.diagnostics()}))
    count("As shipped", results, dict.fromkeys(people, LEAST_MATCH))
    chosen = {p: best_threshold([r for r in results if r.person != p]) for p in set(people)}
    count("Each person left out in turn", results, chosen)


if __name__ == "__main__":
    main()
