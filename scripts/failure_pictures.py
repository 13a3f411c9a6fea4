"""Draw docs/failures.jpg: one simulated subject, registered as it is and under planted failures."""

import runpy
import tempfile
import textwrap
from pathlib import Path

import matplotlib.image
import nibabel as nib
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
    # All simulated subjects have one symmetric anatomy: none is another person, and no flip shows.
    unseen = "another person", "left-right flip"
    cases = [
        case for case in variants(folder / "T2.nii", folder, None, rng) if case[0] not in unseen
    ]
    own = nib.load(folder / "T2.nii")
    inverted = nib.Nifti1Image(own.get_fdata(), np.diag([-1, 1, -1, 1]) @ own.affine)
    cases.append(("header upside down", {"moving": inverted}))
    with panels([HERE.parent / "docs/failures.jpg"], len(cases), 1, 6.4, 2.4) as (_, axes):
        for axis, (kind, arguments) in zip(axes.flat, cases, strict=True):
            arguments["moving"] = {"T2": arguments["moving"]}
            result = cohortreg.register(folder / "T1.nii", **arguments)
            result.save(folder / kind, keep_pictures=True)
            axis.imshow(matplotlib.image.imread(folder / kind / "pictures/1-after.jpg"))
            title = f"{kind.capitalize()}, with the status {result.status}"
            title += f": {result.reason}" if result.reason else ""
            axis.set_title(textwrap.fill(title, 95), loc="left", fontsize=8)
            axis.set_axis_off()
