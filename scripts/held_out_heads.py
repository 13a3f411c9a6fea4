"""Train `pyramid-net` on some of a study's subjects, and test it on the others.

Real scans have no truth. So each is scored by its match, and then under a simulated deformation,
by how far the new answer is from the one that the same method gave without it.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

import cohortreg
from cohortreg.data.misalign import random_misalignment
from cohortreg.evaluation.statistics import estimate
from cohortreg.geometry.resample import resample
from cohortreg.geometry.sampling import grid_points
from cohortreg.io.images import open_image, read_scan
from cohortreg.io.nifti import image_to_nifti
from cohortreg.io.sheet import Sheet, read_sheet, write_sheet
from cohortreg.solvers.stack import intensity_scale


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheet", type=Path, help="its first two contrasts are used")
    parser.add_argument("folder", type=Path, help="for the model")
    parser.add_argument("--held-out", type=int, default=5, help="so many of the last subjects")
    parser.add_argument("--deformation-mm", type=float, default=3)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    sheet, model = read_sheet(options.sheet), options.folder / "model.npz"
    (first, second), held = sheet.contrasts[:2], sheet.subjects[-options.held_out :]
    others = [
        replace(s, files={c: s.files[c] for c in (first, second)})
        for s in sheet.subjects
        if s not in held
    ]
    if not model.exists():
        write_sheet(options.folder / "training.tsv", Sheet([first, second], others))
        start = time.monotonic()
        cohortreg.fit(
            options.folder / "training.tsv", model, method="pyramid-net", threads=options.threads
        )
        print(f"fit: {time.monotonic() - start:.0f} s")
    network = {"method": "pyramid-net", "model": model}
    methods: dict[str, dict[str, Any]] = {
        "linear": {"method": "linear"},
        "pyramid-net": network,
        "pyramid-net, polished": network | {"pyramid_net": {"polish": 4}},
        "joint": {},
    }
    found, rng = defaultdict(list), np.random.default_rng(0)
    for subject in held:
        scan = read_scan(open_image(subject.files[second]))
        moved = random_misalignment(scan.grid, options.deformation_mm, 0, rng)
        bent = resample(scan, scan.grid, moved)
        zero, typical, _ = intensity_scale(bent)
        points = grid_points(scan.grid)[:, torch.from_numpy(bent.values > (zero + typical) / 2)][
            :, ::50
        ]
        for name, settings in methods.items():
            plain, deformed = (
                cohortreg.register(
                    subject.files[first],
                    {second: image_to_nifti(x)},
                    threads=options.threads,
                    **settings,
                )
                for x in (scan, bent)
            )
            gaps = deformed.apply_points(points.T) - plain.apply_points(moved(points).T)
            found[name, "match"].append(plain.diagnostics()["match"])
            found[name, "error_mm"].append(np.linalg.norm(gaps, axis=1).mean())
            found[name, "seconds"].append(plain.record["seconds"])
    for key, values in found.items():
        mean = estimate(values)
        print(*key, f"{mean.mean:.3f} ± {mean.high - mean.mean:.3f}", sep="\t")


if __name__ == "__main__":
    main()
