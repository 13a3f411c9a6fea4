"""How time and memory grow with ten times the voxels, and with ten times the subjects."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from cohortreg.data.icbm import simulate_subject
from cohortreg.geometry.resample import resample
from cohortreg.io.nifti import image_to_nifti, write_nifti


def measure(title: str, *arguments: object) -> None:
    start = time.perf_counter()
    line = [sys.executable, "-m", "cohortreg", *map(str, arguments)]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, line
    print(
        f"{title}: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 2**20:.2f} GB",
        flush=True,
    )


def write_scans(folder: Path) -> None:
    scans = simulate_subject(2, np.random.default_rng(0)).scans
    for name, side in (("usual", 1), ("large", 10 ** (-1 / 3))):
        for contrast in ("T1", "T2"):
            grid = scans[contrast].grid.covering(side)
            write_nifti(
                image_to_nifti(resample(scans[contrast], grid)),
                folder / name / f"{contrast}.nii.gz",
            )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # In a process apart, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, scratch], check=True)
        for name in ("usual", "large"):
            scans = [folder / name / f"{contrast}.nii.gz" for contrast in ("T1", "T2")]
            measure(f"register, {name} voxels", "register", *scans, "-o", folder / name / "out")
        for count in (100, 1000):
            (study := folder / str(count)).mkdir()
            rows = (f"{n}\t../usual/T1.nii.gz\t../usual/T2.nii.gz\n" for n in range(count))
            (study / "subjects.tsv").write_text("subject\tT1\tT2\n" + "".join(rows))
            measure(f"init, {count} subjects", "init", study)
            measure(f"validate, {count} subjects", "run", study, "--", "results/validation.tsv")
            measure(f"plan, {count} subjects", "run", study, "--", "--dry-run")


if __name__ == "__main__":
    write_scans(Path(sys.argv[1])) if sys.argv[1:] else main()
