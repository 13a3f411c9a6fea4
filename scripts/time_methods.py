"""Time each method, and `fit`, through the command, Python and the workflow, on a simulated pair.

Every run writes all outputs. Python is warm: its imports are not counted. The workflow's figure is
one subject's job. `fit` trains one epoch on three other subjects. Run it on a quiet machine.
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
from cohortreg.methods import get_method
from cohortreg.stages.simulation import write_subject

FILES = {"T1": "T1.nii.gz", "T2": "T2.nii.gz", "labels": "truth/labels.nii.gz"}


def write_sheet(path: Path, subjects: list[Path]) -> Path:
    rows = [{"subject": s.name} | {key: s / file for key, file in FILES.items()} for s in subjects]
    path.parent.mkdir(exist_ok=True)
    pd.DataFrame(rows).to_csv(path, index=False)
    return path


def fit_models(folder: Path, sheet: Path, methods: list[str]) -> dict[str, str]:
    """Returns each learned method's file. One prior serves all its methods."""
    models = {m: str(folder / f"{m}.npz") for m in methods if m in NETWORKS}
    for method, file in models.items():
        took = seconds(command, "fit", sheet, "--method", method, "-o", file, "--epochs", 1)
        row(f"fit {method}", took)
    if guided := [method for method in methods if method in PRIORS]:
        models |= dict.fromkeys(guided, file := str(folder / "prior.npz"))
        row("fit a prior", seconds(command, "fit", sheet, "--method", guided[0], "-o", file))
    return models


def job_seconds(study: Path, subject: Path, methods: list[str], models: dict) -> dict[str, float]:
    sheet = write_sheet(study / "subjects.csv", [subject])
    config = {"sheet": sheet.name, "methods": methods, "models": models}
    (study / "config.yaml").write_text(json.dumps(config))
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
        models = fit_models(folder, write_sheet(folder / "others.csv", others), options.methods)
        jobs = job_seconds(folder / "study", subject, options.methods, models)
        reference, moving, labels = (subject / file for file in FILES.values())
        cohortreg.register(reference, moving, folder / "warm", method="identity")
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
