"""A registration that still has its scans, and so can be written out."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial
from pathlib import Path

import nibabel as nib

from cohortreg import layout
from cohortreg.case import Case
from cohortreg.geometry.resample import resample
from cohortreg.io.atomic import staging_folder, write_json, write_text
from cohortreg.io.nifti import image_to_nifti, write_nifti
from cohortreg.io.record import Record
from cohortreg.progress import Progress, silent
from cohortreg.stages import outputs
from cohortreg.stages.align import Alignment, torch_threads
from cohortreg.stages.result import Registration

# Bounds the memory of files that are being made at the same time.
VOXELS_IN_FLIGHT = 2**25


class FreshRegistration(Registration):
    """What `register` returns."""

    def __init__(self, record: Record, case: Case, alignment: Alignment) -> None:
        super().__init__(record, alignment.transforms)
        self._case, self._alignment = case, alignment

    def aligned(self, name: str | None = None) -> nib.Nifti1Image:
        image = self._case.moving[self.choose(name)]
        return image_to_nifti(resample(image, self.grid, self.transform(name)))

    def save(
        self,
        folder: str | os.PathLike[str],
        only_warps: bool = False,
        overwrite: bool = False,
        progress: Progress = silent,
        keep_pictures: bool = False,
    ) -> None:
        """Write the result, whole or not at all.

        Args:
            only_warps: just the forward warps and `registration.json`.
            keep_pictures: also store the report's pictures, for a cohort's report to show.
        """
        folder, record = Path(folder), deepcopy(self.record)
        described = (
            record["reference"],
            *record["moving"].values(),
            *map(record.get, ("labels", "mask", "model")),
        )
        inputs = [Path(entry["file"]) for entry in described if entry and "file" in entry]
        outputs.check_folder(folder, self.names, inputs, overwrite)
        with staging_folder(folder) as staging:
            self._write_images(staging, only_warps, progress)
            if not only_warps:
                pictures = (folder if keep_pictures else staging) / layout.PICTURES
                with torch_threads(1):  # planes are too small to share out
                    self._draw(pictures, record)
                write_text(staging / layout.REPORT, _page(record, pictures))
            write_json(staging / layout.RECORD, record if keep_pictures else self.record)
            # Again, since another run may have written here meanwhile.
            outputs.check_folder(folder, self.names, inputs, overwrite)
            outputs.publish(staging, folder, self.names)

    def _write_images(self, folder: Path, only_warps: bool, progress: Progress) -> None:
        kinds: list[tuple[Callable[[str], str], Callable[[str], nib.Nifti1Image]]] = [
            (layout.inverse_warp_file, partial(self.warp, inverse=True)),
            (layout.warp_file, self.warp),
            (layout.aligned_file, self.aligned),
        ]
        makers = {
            file(name): partial(make, name)
            for file, make in kinds
            if file is layout.warp_file or not only_warps
            for name in self.names
        }

        def write(file: str) -> None:
            write_nifti(makers[file](), folder / file)

        # A file to a thread: compression cannot be shared out, and the longest jobs start first.
        threads = self.record["settings"]["threads"]
        largest = max(self.grid.size, *(self.moving_grid(name).size for name in self.names))
        workers = min(threads, len(makers), max(2, VOXELS_IN_FLIGHT // largest))
        with torch_threads(threads // workers), ThreadPoolExecutor(workers) as pool:
            progress("Writing", 0, len(makers))
            for done, _ in enumerate(pool.map(write, makers), start=1):
                progress("Writing", done, len(makers))

    def _draw(self, folder: Path, record: Record) -> None:
        """Write the pictures, and name them in the record."""
        from cohortreg.report.pictures import Album, make_views

        alignment = self._alignment
        case, transforms = alignment.flat or (self._case, alignment.transforms)
        album = Album(case.reference, case.labels, make_views(alignment.anatomy, alignment.focus))
        folder.mkdir(exist_ok=True)

        def store(file: str, picture: bytes) -> str:
            (folder / file).write_bytes(picture)
            return file

        record["reference"]["picture"] = store("reference.jpg", album.reference())
        for number, (name, entry) in enumerate(record["moving"].items(), start=1):
            largest = entry["diagnostics"]["deformation_max_mm"]
            drawn = album.moving(case.moving[name], transforms[name], largest)
            entry["pictures"] = {kind: store(f"{number}-{kind}.jpg", jpeg) for kind, jpeg in drawn}


def _page(record: Record, pictures: Path) -> str:
    from cohortreg.evaluation.outcome import Outcome
    from cohortreg.report.page import render

    outcome = Outcome(
        record.get("subject", record["reference"]["name"]),
        record["settings"]["method"],
        record["status"],
        record["reason"],
        record,
        pictures=pictures,
    )
    return render([outcome], pictures, room=math.inf)
