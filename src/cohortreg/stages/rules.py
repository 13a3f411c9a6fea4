"""What each rule of the workflow runs: `STAGE THREADS ARGUMENT...`."""

import json
import shutil
import sys
import traceback
from pathlib import Path

from cohortreg import layout, process
from cohortreg.config.learning import Training
from cohortreg.config.runs import Demo, Settings
from cohortreg.cpus import usable_threads
from cohortreg.errors import explain, first_line
from cohortreg.io.atomic import write_json
from cohortreg.io.sheet import read_sheet
from cohortreg.io.tables import write_table
from cohortreg.progress import logged
from cohortreg.stages.experiments.config import Experiments
from cohortreg.stages.experiments.plan import ExperimentPlan
from cohortreg.stages.plan import Plan
from cohortreg.stages.prior_sources import prior_subjects
from cohortreg.stages.training_set import training_set


def simulate(threads: int, demo: str, scan: str) -> None:
    from cohortreg.stages.simulation import write_subject

    write_subject(Path(scan).parent, Demo.model_validate_json(demo))


def validate(threads: int, config: str, table: str) -> None:
    from cohortreg.stages.validate import COLUMNS, findings

    rows = list(findings(Plan.load(json.loads(config))))
    write_table(Path(table), COLUMNS, rows)
    for row in rows:
        if row["level"] == "error":
            print(f"{row['subject']} will fail: {row['message']}")


def register(threads: int, description: str, record: str) -> None:
    from cohortreg.stages.register import register

    job, folder = json.loads(description), Path(record).parent
    # Snakemake has removed the record of any earlier result; the rest must not outlive it.
    for warp in folder.glob(layout.inverse_warp_file("*")):
        for file in layout.image_files(warp.name.removesuffix(layout.inverse_warp_file(""))):
            (folder / file).unlink(missing_ok=True)
    (folder / layout.REPORT).unlink(missing_ok=True)
    shutil.rmtree(folder / layout.PICTURES, ignore_errors=True)

    registration = register(**job["sources"], **job["settings"], threads=threads)
    registration.record["subject"] = job["subject"]
    registration.record["reference"]["name"] = job["reference_name"]
    registration.save(folder, overwrite=True, keep_pictures=True)


def score(threads: int, record: str, scan: str, scores: str) -> None:
    from cohortreg.stages.simulation import score_warps

    write_json(Path(scores), score_warps(Path(record).parent, Path(scan).parent))


def prepare(threads: int, config: str, manifest: str) -> None:
    from cohortreg.stages.prepare import prepare
    from cohortreg.stages.training_inputs import open_training_set
    from cohortreg.stages.usable import readable

    plan = Plan.load(json.loads(config))
    chosen, study = plan.training_set(), plan.study
    if len(sound := [s for s, _ in readable(chosen.subjects, plan.contrasts)]) < len(
        chosen.subjects
    ):
        chosen = training_set(sound, plan.contrasts, plan.networks, study.training.seed)
    opened = open_training_set(chosen, study.training.spacing_mm, plan.networks)
    settings = Settings(linear=study.linear, device="cpu", threads=threads)
    prepare(Path(manifest).parent, chosen, *opened, settings)


def prepare_dataset(threads: int, sheet: str, manifest: str) -> None:
    from cohortreg.stages.prepare import prepare_aligned

    prepare_aligned(Path(manifest).parent, read_sheet(Path(sheet)))


def intensity_prior(threads: int, manifest: str, prior: str) -> None:
    from cohortreg.stages.examples import Examples
    from cohortreg.stages.intensity_prior import learn_prior

    learn_prior(Examples.load(Path(manifest).parent), Path(prior))


def train(threads: int, description: str, manifest: str, prior: str, model: str) -> None:
    from cohortreg.report.curves import draw_losses
    from cohortreg.stages.examples import Examples
    from cohortreg.stages.train import train

    job, output = json.loads(description), Path(model)
    examples, training = Examples.load(Path(manifest).parent), Training(**job["training"])
    files = Path(prior), output.with_suffix(".checkpoint"), output
    trained = train(job["method"], examples, training, *files, job["device"], logged)
    draw_losses({job["method"]: trained}, [layout.losses_file(output)])


def deformation_prior(threads: int, config: str, prior: str) -> None:
    from cohortreg.stages.learn_prior import learn_deformations
    from cohortreg.stages.usable import in_the_usual_frame, readable

    plan = Plan.load(json.loads(config))
    settings = Settings(linear=plan.study.linear, device="cpu", threads=threads)
    subjects = in_the_usual_frame(readable(plan.prior_subjects(), plan.contrasts, warps=True))
    prior_subjects(subjects, plan.contrasts)  # there must still be enough
    learn_deformations(subjects, plan.contrasts, plan.study.prior, settings, Path(prior), logged)


def download(threads: int, site: str, folder: str) -> None:
    from cohortreg.data.brainweb import download

    download(site, Path(folder))


def dataset(threads: int, description: str, sheet: str) -> None:
    from cohortreg.stages.experiments.datasets import write_dataset
    from cohortreg.stages.experiments.pairs import experiment

    job = json.loads(description)
    (experiment(job).write_cases if "kind" in job else write_dataset)(job, Path(sheet))


def learn_priors(threads: int, description: str, sheet: str, prior: str) -> None:
    from cohortreg.stages.experiments.pairs import experiment

    job = json.loads(description)
    experiment(job).learn_priors(job, Path(sheet), Path(prior))


def register_pairs(threads: int, description: str, *files: str) -> None:
    from cohortreg.stages.experiments.pairs import register_pairs

    register_pairs(json.loads(description), *map(Path, files))


def pair_figures(threads: int, config: str, name: str) -> None:
    from cohortreg.stages.experiments.pair_figures import draw_figures

    draw_figures(ExperimentPlan(Experiments.model_validate_json(config)), name)


def register_split(threads: int, description: str, sheet: str, run: str) -> None:
    from cohortreg.stages.experiments.runs import register_split

    register_split(json.loads(description), Path(sheet), Path(run))


def score_split(threads: int, run: str, sheet: str, scores: str) -> None:
    from cohortreg.stages.experiments.runs import score_split

    score_split(Path(run), Path(sheet), Path(scores))


def score_truth(threads: int, sheet: str, scores: str) -> None:
    from cohortreg.stages.experiments.runs import score_truth

    score_truth(Path(sheet), Path(scores))


def segment(threads: int, description: str, *files: str) -> None:
    from cohortreg.stages.experiments.segmentation import segment

    segment(json.loads(description), *map(Path, files))


def tables(threads: int, config: str, metrics: str) -> None:
    from cohortreg.stages.experiments.gather import gather

    gather(ExperimentPlan(Experiments.model_validate_json(config)), Path(metrics))


def figures(threads: int, config: str, name: str) -> None:
    from cohortreg.stages.experiments.figures import draw_figures

    draw_figures(ExperimentPlan(Experiments.model_validate_json(config)), name)


def evaluate(threads: int, config: str) -> None:
    from cohortreg.stages.summarise import outcomes, write_tables

    plan = Plan.load(json.loads(config))
    write_tables(plan, outcomes(plan))


def report(threads: int, config: str) -> None:
    from cohortreg.stages.summarise import outcomes, write_report

    plan = Plan.load(json.loads(config))
    write_report(plan, outcomes(plan))


def main() -> None:
    name, asked, *arguments = sys.argv[1:]
    process.limit_threads(threads := usable_threads(int(asked)))
    try:
        with process.tuned():
            globals()[name](threads, *arguments)
    except Exception as error:
        if (message := explain(error)) is None:
            traceback.print_exc()
            message = (
                f"cohortreg crashed ({type(error).__name__}: {first_line(error)}); see its log"
            )
        # The summary quotes these lines as the reason.
        sys.exit("\n".join(f"error: {line}" for line in message.splitlines()))
