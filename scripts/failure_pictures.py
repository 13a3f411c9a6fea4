"""Draw docs/failures.jpg: one simulated subject, registered as it is and under planted failures."""

import runpy
import tempfile
import textwrap
from pathlib import Path

import matplotlib.image
import numpy as np

import cohortreg
from cohortreg.data.icbm import simulate_subject
from cohortreg.io.nifti import image_to_nifti
from cohortreg.report.figure import panels

HERE = Path(__file__).parent
variants = runpy.run_path(str(HERE / "planted_failures.py"))["variants"]

with tempfile.TemporaryDirectory() as scratch:
    folder, rng = Path(scratch), np.random.default_rng(1)
    for name, scan in simulate_subject(2, rng).scans.items():
        image_to_nifti(scan).to_filename(folder / f"{name}.nii")
    # All simulated subjects have one template's anatomy, so none is another person.
    cases = [x for x in variants(folder / "T2.nii", folder, None, rng) if x[0] != "another person"]
    with panels([HERE.parent / "docs/failures.jpg"], len(cases), 1, 6.4, 2.4) as (_, axes):
        for axis, (kind, arguments) in zip(axes.flat, cases, strict=True):
            arguments["moving"] = {"T2": arguments["moving"]}
            result = cohortreg.register(folder / "T1.nii", **arguments)
            result.save(folder / kind, keep_pictures=True)
            axis.imshow(matplotlib.image.imread(folder / kind / "pictures/1-after.jpg"))
            title = f"{kind.capitalize()}. {result.status}: {result.reason}".removesuffix(": ")
            axis.set_title(textwrap.fill(title, 95), loc="left", fontsize=8)
            axis.set_axis_off()
