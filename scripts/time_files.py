"""Time `apply`, the inverse, scoring, the report and each file format, beside a peer or a floor.

On one simulated subject. Commands are whole processes; Python is warm. Run it on a quiet machine.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import ants
import nibabel as nib
import numpy as np
import pandas as pd
import SimpleITK as sitk
from timing import command, python, row, seconds

import cohortreg
from cohortreg.config.runs import Demo
from cohortreg.geometry.inverse import invert
from cohortreg.io.images import open_image, read_scan
from cohortreg.progress import silent
from cohortreg.stages.apply import apply_files
from cohortreg.stages.simulation import score_warps, write_subject

POINTS = 100_000
# Run as a process and in this one. Points go the other way from images, so ANTs gets the inverse.
ANTS = """
import sys, ants, pandas
reference, file, warp, interpolator, output = arguments
if file.endswith(".csv"):
    ants.apply_transforms_to_points(3, pandas.read_csv(file), [warp]).to_csv(output + ".csv")
else:
    images = ants.image_read(reference), ants.image_read(file)
    ants.apply_transforms(*images, [warp], interpolator).to_file(output + ".nii.gz")
"""


def time_apply(subject: Path, result: Path) -> None:
    points, output = subject / "points.csv", subject / "carried"
    places = np.random.default_rng(0).uniform(-50, 50, (POINTS, 3))
    pd.DataFrame(places, columns=[*"xyz"]).to_csv(points, index=False)
    cases = {
        "a scan": (subject / "T2.nii.gz", False, "T2_warp", "linear"),
        "labels, back": (
            subject / "truth/labels.nii.gz",
            True,
            "T2_inverse_warp",
            "nearestNeighbor",
        ),
        f"{POINTS:,} points": (points, False, "T2_inverse_warp", ""),
    }
    row("apply, seconds", "command", "ANTsPy", "Python", "ANTsPy")
    for title, (file, inverse, warp, interpolator) in cases.items():
        flags = ["--moving", "T2", "--overwrite", *["--inverse"] * inverse]
        theirs = [subject / "T1.nii.gz", file, result / f"{warp}.nii.gz", interpolator, output]
        options = {"kind": "auto", "points_in_lps": False, "threads": None, "overwrite": True}
        ours = apply_files(
            result, [file], output, moving="T2", inverse=inverse, progress=silent, **options
        )
        row(
            title,
            seconds(command, "apply", result, file, "-o", output, *flags),
            seconds(python, "-c", "import sys; arguments = sys.argv[1:]" + ANTS, *theirs),
            seconds(list, ours),
            seconds(exec, ANTS, {"arguments": [*map(str, theirs)]}),
        )


def time_inverse(fresh: cohortreg.Registration, result: Path) -> None:
    grid, stored = fresh.moving_grid("T2"), cohortreg.Registration.load(result).transform("T2")
    field = ants.image_read(str(result / "T2_warp.nii.gz"))
    theirs = seconds(ants.invert_displacement_field, field, field * 0)
    row("inverse, seconds", "Python", "ANTsPy")
    for title, transform in (("of a spline", fresh.transform("T2")), ("of a warp file", stored)):
        row(title, seconds(lambda t=transform: invert(t, grid).displacement(grid)), theirs)


def copies(scan: Path) -> Iterator[tuple[Path, object]]:
    """The scan in each format, with what its own library takes to read it."""
    image = sitk.Cast(sitk.RescaleIntensity(sitk.ReadImage(scan), 0, 4000), sitk.sitkInt16)
    for suffix in (".nii.gz", ".nii", ".img.gz", ".nrrd", ".mha"):
        sitk.WriteImage(image, file := scan.with_name(f"copy{suffix}"), suffix != ".nii")
        yield file, lambda file=file: sitk.ReadImage(file)
    nib.save(nib.load(scan.with_name("copy.nii")), file := scan.with_name("copy.mgz"))
    yield file, lambda: np.asarray(nib.load(file).dataobj)
    (series := scan.with_name("dicom")).mkdir()
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for number in range(image.GetDepth()):
        plane, place = image[:, :, number], image.TransformIndexToPhysicalPoint((0, 0, number))
        tags = {"0008|0060": "MR", "0020|000e": "1.2.3", "0020|0032": "\\".join(map(str, place))}
        for tag in tags.items():
            plane.SetMetaData(*tag)
        writer.SetFileName(series / f"{number}.dcm")
        writer.Execute(plane)
    names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames
    yield series, lambda: sitk.ReadImage(names(str(series)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spacing-mm", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        subject, result = Path(scratch, "subject"), Path(scratch, "result")
        write_subject(subject, Demo(spacing_mm=options.spacing_mm, seed=options.seed))
        scans = [subject / f"{name}.nii.gz" for name in ("T1", "T2", "PD")]
        fresh = cohortreg.register(scans[0], scans[1:], result)
        time_apply(subject, result)
        time_inverse(fresh, result)
        row("seconds", "Python", "floor")
        warps = [*result.glob("??_warp.nii.gz"), *subject.glob("truth/*")]
        reading = seconds(lambda: [sitk.ReadImage(file) for file in warps])
        row("scoring", seconds(score_warps, result, subject), reading)
        row("a subject's report", seconds(fresh._draw, Path(scratch), fresh.record))
        for file, plain in copies(scans[1]):
            ours = min(seconds(lambda f=file: read_scan(open_image(f))) for _ in range(2))
            row(f"reading {file.name.removeprefix('copy')}", ours, seconds(plain))


if __name__ == "__main__":
    main()
