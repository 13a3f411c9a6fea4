"""What a study has to do. Every cluster job parses the Snakefile again, so this stays light."""

import glob
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cohortreg import layout
from cohortreg.config import Study
from cohortreg.errors import InputError, raise_together
from cohortreg.io.sheet import ANNOTATIONS, Sheet, Subject, read_sheet

RESULTS = Path("results")
DEMO = RESULTS / "demo"
DEMO_CONTRASTS = ["T1", "T2", "PD"]
TWO_FILE_FORMATS = (".hdr", ".img", ".mhd", ".nhdr")
# Raise a method's number whenever its results change, so that no study keeps the old ones.
REVISIONS = {"joint": 1, "linear": 1, "syn": 1, "identity": 1}


def result_folder(method: str, folder: str) -> Path:
    return RESULTS / method / folder


def log_file(method: str, folder: str) -> Path:
    return RESULTS / "logs" / "register" / method / f"{folder}.log"


def scores_file(method: str, folder: str) -> Path:
    return RESULTS / "scores" / method / f"{folder}.json"


def demo_subject(number: int) -> Subject:
    name = f"sim-{number:02}"
    return Subject(name, {c: DEMO / name / f"{c}.nii.gz" for c in DEMO_CONTRASTS})


def _stamp(path: Path) -> list[int]:
    """Changes when a file is replaced, even by an older one, which Snakemake would not notice."""
    files = [path, *path.iterdir()] if path.is_dir() else [path]
    if path.suffix.lower() in TWO_FILE_FORMATS:
        files += path.parent.glob(f"{glob.escape(path.stem)}.*")
    stats = [file.stat() for file in files]
    return [sum(stat.st_size for stat in stats), max(int(stat.st_mtime) for stat in stats)]


@dataclass(frozen=True)
class Plan:
    """A study's settings and subjects. Paths are relative to the study's folder.

    Attributes:
        subjects: by the name of their folder.
    """

    study: Study
    contrasts: list[str]
    reference: str
    subjects: dict[str, Subject]

    @classmethod
    def load(cls, config: Mapping[str, Any], source: str = layout.CONFIG) -> Self:
        """Check the config and the sheet, and report all their mistakes at once."""
        problems, sheet = [], None
        try:
            study = Study.checked(config, source)
        except InputError as error:
            problems.append(str(error))
        try:
            if isinstance(config.get("sheet"), str):
                sheet = read_sheet(Path(config["sheet"]))
        except InputError as error:
            problems.append(str(error))
        raise_together(problems)
        if sheet is None:
            assert study.demo is not None
            sheet = Sheet(DEMO_CONTRASTS, [demo_subject(n + 1) for n in range(study.demo.subjects)])
        columns = {name.lower(): name for name in sheet.contrasts}
        reference = columns.get((study.reference or sheet.contrasts[0]).lower())
        if reference is None:
            raise InputError(
                f"{source}: reference is {study.reference!r}, but the sheet's contrasts are "
                + ", ".join(sheet.contrasts)
            )
        return cls(study, sheet.contrasts, reference, {s.folder: s for s in sheet.subjects})

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(self.study.methods))

    @property
    def runnable(self) -> list[str]:
        return [folder for folder in self.subjects if not self.skip_reason(folder)]

    def skip_reason(self, folder: str) -> str:
        files = self.subjects[folder].files
        if self.reference not in files:
            return f"has no {self.reference}, the reference"
        return "" if self.moving(folder) else f"has no scan other than {self.reference}"

    def moving(self, folder: str) -> dict[str, Path]:
        """By the name that their outputs get."""
        files = self.subjects[folder].files
        names = [c for c in self.contrasts if c != self.reference and c in files]
        return {layout.safe_name(name): files[name] for name in names}

    def sources(self, folder: str) -> dict[str, Any]:
        """One subject's files, as `register` takes them."""
        files = self.subjects[folder].files
        annotations = {kind: files[kind] for kind in ANNOTATIONS if kind in files}
        return {"reference": files[self.reference], "moving": self.moving(folder), **annotations}

    def inputs(self, *folders: str) -> list[str]:
        """For Snakemake, which takes braces for wildcards; `job` follows those files too."""
        files = [str(file) for folder in folders for file in self.subjects[folder].files.values()]
        return [file for file in files if not {"{", "}"} & set(file)]

    def device(self, method: str) -> str:
        """The baselines have no use for a GPU, and must not wait for one."""
        return self.study.device if method in ("joint", "linear") else "cpu"

    def job(self, method: str, folder: str) -> str:
        """All that one registration depends on and no more: a change to this reruns it."""
        subject = self.subjects[folder]
        job = {
            "subject": subject.id,
            "reference_name": self.reference,
            "sources": self.sources(folder),
            "settings": {
                "method": method,
                "linear": self.study.linear,
                "device": self.device(method),
            },
            "stamps": [] if self.study.demo else [_stamp(f) for f in subject.files.values()],
            "revision": REVISIONS[method],
        }
        return json.dumps(job, default=str)

    def config_json(self) -> str:
        return self.study.model_dump_json()
