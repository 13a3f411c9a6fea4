"""Plant failures in a study that is known to be good, and count how many are flagged.

Each subject is registered alone, so only the checks that work for a cohort of one are measured.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import binomtest

import cohortreg
from cohortreg.geometry.grid import homogeneous
from cohortreg.io.sheet import read_sheet


def variants(
    own: Path, another: Path, other_part: Path | None, rng: np.random.Generator
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each kind of case, with its arguments for `register`."""
    image = nib.load(own)
    values = image.get_fdata(dtype=np.float32)
    yield "good", {"moving": own}
    yield "another person", {"moving": another}
    if other_part:
        yield "another body part", {"moving": other_part}
    flipped = np.flip(values, np.abs(image.affine[0, :3]).argmax())
    yield "left-right flip", {"moving": nib.Nifti1Image(flipped, image.affine)}
    noise = rng.normal(0, 0.3 * np.percentile(values, 99), values.shape)
    yield "heavy noise", {"moving": nib.Nifti1Image(np.abs(values + noise), image.affine)}
    axis, direction = (v / np.linalg.norm(v) for v in rng.normal(size=(2, 3)))
    lost = homogeneous(Rotation.from_rotvec(30 * axis, degrees=True).as_matrix(), 30 * direction)
    moved = nib.Nifti1Image(values, lost @ image.affine)
    yield "lost rigid stage", {"moving": moved, "linear": "none"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheet", type=Path, help="with 3D NIfTI files; two contrasts are used")
    parser.add_argument("--other-part", type=Path, help="a scan of another body part")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sheet, rng = read_sheet(options.sheet), np.random.default_rng(options.seed)
    reference, moving = sheet.contrasts[:2]
    flags = defaultdict(list)
    for previous, subject in enumerate(sheet.subjects, start=-1):
        scans = subject.files[moving], sheet.subjects[previous].files[moving]
        for kind, arguments in variants(*scans, options.other_part, rng):
            result = cohortreg.register(subject.files[reference], **arguments)
            print(subject.id, kind, result.status, result.reason, sep="\t", flush=True)
            flags[kind].append(result.status != "ok")
    flags["all failures"] = [flag for kind in flags if kind != "good" for flag in flags[kind]]
    for kind, found in flags.items():
        low, high = binomtest(sum(found), len(found)).proportion_ci()
        print(
            f"{kind}: {sum(found)} of {len(found)} flagged (95% interval {low:.0%} to {high:.0%})"
        )


if __name__ == "__main__":
    main()
