"""What a study has to do. Every cluster job parses the Snakefile again, so this stays light."""

import glob
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cohortreg import layout
from cohortreg.config.methods import (
    LEARNED,
    NEED_EVERY_CONTRAST,
    NETWORKS,
    PRIORS,
    only_taught,
    own_key,
)
from cohortreg.config.runs import Study
from cohortreg.errors import InputError, raise_together
from cohortreg.io.sheet import Sheet, Subject, read_sheet
from cohortreg.stages.prior_sources import prior_subjects
from cohortreg.stages.resources import Needs, Size, for_prior, for_subject, for_training
from cohortreg.stages.training_set import TrainingSet, training_set

RESULTS = Path("results")
DEMO = RESULTS / "demo"
DEMO_CONTRASTS = ["T1", "T2", "PD"]
DEMO_SIDE_MM = 206
MEASURED = 20
TWO_FILE_FORMATS = (".hdr", ".img", ".mhd", ".nhdr")
# Raise a number whenever those results change, so that no study keeps the old ones.
# tests/test_revisions.py fails until that is done.
REVISIONS = {
    "joint": 3,
    "joint-labels": 2,
    "linear": 1,
    "gmm-coregnet": 1,
    "pyramid-net": 2,
    "voxelmorph": 1,
    "x-coreg": 1,
    "mrf": 1,
    "mrf-prior": 1,
    "joint-prior": 1,
    "prior-mean": 1,
    "deformation-prior": 1,
    "ape": 1,
    "syn": 2,
    "identity": 1,
    "transbts": 1,
    "examples": 1,
    "simulators": 1,
    "scores": 1,
}


def device_for(method: str, device: str) -> str:
    """Two baselines have no use for a GPU, and must not wait for one."""
    return "cpu" if method in ("syn", "identity") else device


def on_gpu(device: str) -> bool:
    """Whether a job must be given a GPU; with `auto`, it takes only what happens to be there."""
    return device.startswith("cuda")


def threads_for(method: str, threads: int) -> int:
    """ANTs repeats its result only on one thread."""
    return 1 if method == "syn" else threads


def training_job(method: str, training: Mapping[str, Any], device: str) -> str:
    job = {"method": method, "training": training, "device": device}
    return json.dumps(job | {"revision": REVISIONS[method]})


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, default=str).encode()).hexdigest()


def fingerprint(subjects: Sequence[Subject]) -> str:
    """Changes with any of their ids, splits or files."""
    return digest([(s.id, s.split, s.files, [*map(stamp, s.files.values())]) for s in subjects])


def result_folder(method: str, folder: str) -> Path:
    return RESULTS / method / folder


def log_file(method: str, folder: str) -> Path:
    return RESULTS / "logs" / "register" / method / f"{folder}.log"


def scores_file(method: str, folder: str) -> Path:
    return RESULTS / "scores" / method / f"{folder}.json"


def demo_subject(number: int) -> Subject:
    name = f"sim-{number:02}"
    return Subject(name, {c: DEMO / name / f"{c}.nii.gz" for c in DEMO_CONTRASTS})


def stamp(path: Path) -> list[int]:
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
        contrasts: with the reference first.
        subjects: by the name of their folder.
    """

    study: Study
    contrasts: list[str]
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
        contrasts = sheet.reference_first(study.reference, source)
        plan = cls(study, contrasts, {s.folder: s for s in sheet.subjects})
        for method, file in study.models.items():
            if method in study.methods:
                from cohortreg.stages.needs import learned_for  # brings numpy

                learned_for(
                    Path(file), method, plan.reference, [*map(layout.safe_name, contrasts[1:])]
                )
        if plan.networks:
            plan.training_set()
        if plan.learns_prior:
            plan.prior_subjects()
        return plan

    @property
    def reference(self) -> str:
        return self.contrasts[0]

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(self.study.methods))

    @property
    def trained(self) -> list[str]:
        """The methods whose model this study has to make itself."""
        return [m for m in self.methods if m in LEARNED and m not in self.study.models]

    @property
    def networks(self) -> list[str]:
        return [method for method in self.trained if method in NETWORKS]

    @property
    def learns_prior(self) -> bool:
        return self.trained != self.networks

    def prior_subjects(self) -> list[Subject]:
        return prior_subjects([*self.subjects.values()], self.contrasts)

    def prior_config(self) -> str:
        """The config, less all that the deformation prior does not depend on."""
        return self.study.model_dump_json(include={"sheet", "reference", "linear", "prior"})

    def prior_key(self) -> str:
        subjects = self.prior_subjects()
        sources = [(s.warp, stamp(s.warp)) for s in subjects if s.warp] or fingerprint(subjects)
        revisions = [REVISIONS[x] for x in ("deformation-prior", self.study.prior.teacher)]
        return digest([self.contrasts, sources, revisions])

    def prior_needs(self) -> Needs:
        subjects = self.prior_subjects()
        return for_prior(Size.of(subjects[0], self.contrasts), len(subjects))

    def model(self, method: str) -> str | None:
        if method in self.trained:
            name = layout.DEFORMATION_PRIOR if method in PRIORS else f"{method}.npz"
            return str(RESULTS / "models" / name)
        return {str(name): file for name, file in self.study.models.items()}.get(method)

    def training_set(self) -> TrainingSet:
        subjects = [s for folder, s in self.subjects.items() if not self.skip_reason(folder)]
        chosen = training_set(subjects, self.contrasts, self.networks, self.study.training.seed)
        return chosen.needed_by(self.networks, self.study.training.taught_subjects)

    def training_job(self, method: str) -> str:
        return training_job(method, self.study.training.for_method(method), self.study.device)

    def examples_config(self) -> str:
        """The config, less all that the examples do not depend on."""
        study = self.study.model_dump(include={"sheet", "reference", "linear"})
        training = self.study.training.model_dump(include={"spacing_mm", "seed"})
        alone = {"methods": self.networks} if only_taught(self.networks) else {}
        training |= self.study.training.model_dump(include={"taught_subjects"} if alone else set())
        return json.dumps(study | alone | {"training": training})

    def examples_key(self) -> str:
        """Changes with the subjects that are learned from, and with no others."""
        chosen = self.training_set()
        subjects = [fingerprint(chosen.training), fingerprint(chosen.validation)]
        return digest([chosen.contrasts, subjects, REVISIONS["examples"]])

    @property
    def runnable(self) -> list[tuple[str, str]]:
        """Each method with each subject's folder that it can register."""
        return [(m, f) for m in self.methods for f in self.subjects if not self.skip_reason(f, m)]

    def skip_reason(self, folder: str, method: str | None = None) -> str:
        files = self.subjects[folder].files
        if self.reference not in files:
            return f"has no {self.reference}, the reference"
        if not self.sources(folder)["moving"]:
            return f"has no scan other than {self.reference}"
        needed = (
            self.contrasts
            if method in NEED_EVERY_CONTRAST
            else ["labels"] * (method == "joint-labels")
        )
        missing = ", ".join(column for column in needed if column not in files)
        return missing and f"has no {missing}, which {method} needs"

    def sources(self, folder: str) -> dict[str, Any]:
        return self.subjects[folder].sources(self.contrasts)

    def inputs(self, *folders: str) -> list[str]:
        """For Snakemake, which takes braces for wildcards; `job` follows those files too."""
        files = [str(file) for folder in folders for file in self.subjects[folder].files.values()]
        return [file for file in files if not {"{", "}"} & set(file)]

    def settings(self, method: str) -> dict[str, Any]:
        """As `register` takes them, and none that belong to another method."""
        device = device_for(method, self.study.device)
        settings = {"method": method, "linear": self.study.linear, "device": device}
        own = self.study.model_dump(include={own_key(method)}, exclude_defaults=True)
        return settings | own | ({"model": model} if (model := self.model(method)) else {})

    def job(self, method: str, folder: str) -> str:
        """All that one registration depends on and no more: a change to this reruns it."""
        subject, model = self.subjects[folder], self.model(method)
        given = [Path(model)] if model and method not in self.trained else []
        files = [*subject.files.values(), *given]
        job = {
            "subject": subject.id,
            "reference_name": self.reference,
            "sources": self.sources(folder),
            "settings": self.settings(method),
            "stamps": [] if self.study.demo else [stamp(f) for f in files],
            "revision": REVISIONS[method],
        }
        return json.dumps(job, default=str)

    def needs(self, method: str, folder: str) -> Needs:
        if self.study.demo:  # its scans may not exist yet
            side = round(DEMO_SIDE_MM / self.study.demo.spacing_mm)
            return for_subject(Size.alike((side,) * 3, len(self.contrasts)), method)
        return for_subject(Size.of(self.subjects[folder], self.contrasts), method)

    def training_needs(self, method: str | None = None) -> Needs:
        """To train a network, or without one, to go through the training subjects once."""
        subjects = self.training_set().subjects
        sizes = [Size.of(s, self.contrasts) for s in subjects[:: 1 + len(subjects) // MEASURED]]
        size = max(sizes, key=lambda size: size.megavoxels)
        if method is None:
            return for_subject(size).repeated(len(subjects))
        gpu = on_gpu(self.study.device)
        return for_training(size, len(subjects), method, self.study.training, gpu)

    def files(self) -> list[Path]:
        """All that is read from outside the results."""
        named = [self.study.sheet, *self.study.models.values()]
        scans = [file for subject in self.subjects.values() for file in subject.files.values()]
        scans += [s.warp for s in self.subjects.values() if s.warp and self.learns_prior]
        return [] if self.study.demo else [*map(Path, filter(None, named)), *scans]

    def config_json(self) -> str:
        return self.study.model_dump_json(exclude={"container", "cuda_container"})
