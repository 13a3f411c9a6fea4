"""Time each method, and `fit`, through the command, Python and the workflow, on a simulated pair.

Every run writes all outputs. Python is warm: its imports are not counted. The workflow's figure is
one subject's job, or for `fit` a whole run. `fit` learns from three other subjects, and a network
for one epoch of small patches. Run it on a quiet machine.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import get_args

import pandas as pd
from timing import command, row, seconds

import cohortreg
from cohortreg.config.methods import LEARNED, NETWORKS, PRIORS, MethodName
from cohortreg.config.runs import Demo
from cohortreg.io.sheet import Sheet, Subject, write_sheet
from cohortreg.methods import get_method
from cohortreg.stages.simulation import write_subject

FILES = {"T1": "T1.nii.gz", "T2": "T2.nii.gz", "labels": "truth/labels.nii.gz"}
BRIEFLY = {"epochs": 1, "patch_voxels": 32}


def write_study(study: Path, subjects: list[Path], **config: object) -> Path:
    """Returns its sheet."""
    rows = [Subject(s.name, {key: s / file for key, file in FILES.items()}) for s in subjects]
    study.mkdir()
    write_sheet(sheet := study / "subjects.csv", Sheet(["T1", "T2"], rows))
    (study / "config.yaml").write_text(json.dumps({"sheet": sheet.name} | config))
    return sheet


def fit(study: Path, subjects: list[Path], method: str) -> str:
    """Returns the file that was learned."""
    own, name = (BRIEFLY, method) if method in NETWORKS else ({}, "deformation_prior")
    sheet = write_study(study, subjects, methods=[method], training=own)
    flags, file = [f"--set={key}={value}" for key, value in own.items()], study / "learned.npz"
    row(
        f"fit {name}",
        seconds(command, "fit", sheet, "--method", method, "-o", file, *flags),
        seconds(cohortreg.fit, sheet, file, method=method, overwrite=True, **own),
        seconds(command, "run", study, "--", f"results/models/{name}.npz", "--quiet", "all"),
    )
    return str(file)


def fit_models(folder: Path, subjects: list[Path], methods: list[str]) -> dict[str, str]:
    """Each learned method's file. One prior serves all its methods."""
    models = {m: fit(folder / f"fit-{m}", subjects, m) for m in methods if m in NETWORKS}
    if guided := [method for method in methods if method in PRIORS]:
        models |= dict.fromkeys(guided, fit(folder / "fit-prior", subjects, guided[0]))
    return models


def job_seconds(study: Path, subject: Path, methods: list[str], models: dict) -> dict[str, float]:
    write_study(study, [subject], methods=methods, models=models)
    # One job at a time, or they would be timed on a busy machine.
    flags = "--quiet", "all", "--set-threads", "register=64"
    whole = seconds(command, "run", study, "--", *flags)
    files = {m: study / "results/benchmarks/register" / m / f"{subject.name}.tsv" for m in methods}
    jobs = {method: pd.read_table(file)["s"][0] for method, file in files.items()}
    row("the workflow but for those", "", "", whole - sum(jobs.values()))
    return jobs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spacing-mm", type=float, default=4.0)
    parser.add_argument("--methods", nargs="+", default=[*get_args(MethodName)])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subject, *others = subjects = [folder / f"subject-{n}" for n in range(4)]
        for each in subjects if set(options.methods) & set(LEARNED) else [subject]:
            write_subject(each, Demo(spacing_mm=options.spacing_mm, seed=options.seed))
        row("seconds", "command", "Python", "workflow")
        reference, moving, labels = (subject / file for file in FILES.values())
        cohortreg.register(reference, moving, folder / "warm", method="identity")
        models = fit_models(folder, others, options.methods)
        jobs = job_seconds(folder / "study", subject, options.methods, models)
        for method in options.methods:
            given = {"method": method, "labels": labels}
            given |= {"model": models[method]} if method in models else {}
            flags = [f"--{key}={value}" for key, value in given.items()]
            whole = seconds(command, "register", reference, moving, "-o", folder / method, *flags)
            get_method(method)
            warm = seconds(
                cohortreg.register, reference, moving, folder / method, overwrite=True, **given
            )
            row(method, whole, warm, jobs[method])


if __name__ == "__main__":
    main()
