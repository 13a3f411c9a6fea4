"""Time and score cohortreg beside ANTs SyN on simulated subjects, each as a whole process.

Needs no data: the subjects are those of the demo. Run it on a quiet machine.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cohortreg.config.runs import Demo
from cohortreg.stages.simulation import score_warps, write_subject

# ANTs as its users call it, so that it does not pay for importing torch or for our checks.
SYN = """
import sys, shutil, tempfile, ants
reference, *scans, output = sys.argv[1:]
fixed = ants.image_read(reference)
for path in scans:
    moving = ants.image_read(path)
    with tempfile.TemporaryDirectory() as scratch:
        rigid = ants.registration(fixed, moving, "Rigid", outprefix=f"{scratch}/r")
        syn = ants.registration(fixed, moving, "SyNOnly", rigid["fwdtransforms"], f"{scratch}/s")
        warp = ants.apply_transforms(fixed, moving, syn["fwdtransforms"], compose=f"{scratch}/c")
        shutil.move(warp, f"{output}/{path.split('/')[-1].replace('.nii', '_warp.nii')}")
"""
COLUMNS = ("error_mm", "dice", "folded_voxels", "seconds")


def commands(scans: list[Path], output: Path, threads: int) -> dict[str, list[str | Path]]:
    ours = [sys.executable, "-m", "cohortreg", "register", *scans, "-o", output, "--overwrite"]
    ours += ["--threads", str(threads), "--device", "cpu"]
    return {
        "unregistered": [*ours, "--only-warps", "--method", "identity"],
        "joint, only warps": [*ours, "--only-warps"],
        "joint, all outputs": ours,
        "ANTs rigid + SyN": [sys.executable, "-c", SYN, *scans, output],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=1)
    parser.add_argument("--spacing-mm", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    environment = os.environ | {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": str(options.threads)}

    figures: dict[str, list[dict[str, float]]] = {}
    for number in range(options.subjects):
        with tempfile.TemporaryDirectory() as scratch:
            subject, output = Path(scratch, f"subject-{number}"), Path(scratch, "out")
            write_subject(subject, Demo(spacing_mm=options.spacing_mm, seed=options.seed))
            scans = [subject / f"{name}.nii.gz" for name in ("T1", "T2", "PD")]
            for tool, command in commands(scans, output, options.threads).items():
                print(f"subject {number + 1}: {tool}", file=sys.stderr)
                start = time.perf_counter()
                subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
                row = {"seconds": time.perf_counter() - start}
                row |= {m: value for s, m, value in score_warps(output, subject) if s == "all"}
                figures.setdefault(tool, []).append(row)

    print(f"{'simulated, mean':20}", *(f"{column:>14}" for column in COLUMNS))
    for tool, rows in figures.items():
        print(f"{tool:20}", *(f"{statistics.mean(r[c] for r in rows):14.2f}" for c in COLUMNS))


if __name__ == "__main__":
    main()
