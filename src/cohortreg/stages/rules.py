"""What each rule of the workflow runs: `STAGE THREADS ARGUMENT...`."""

import json
import shutil
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from cohortreg import layout, process
from cohortreg.config import Demo
from cohortreg.cpus import usable_threads
from cohortreg.errors import explain, first_line
from cohortreg.io.atomic import write_json
from cohortreg.io.tables import write_table
from cohortreg.stages.plan import Plan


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


def evaluate(threads: int, config: str) -> None:
    from cohortreg.stages.summarise import outcomes, write_tables

    plan = Plan.load(json.loads(config))
    write_tables(plan, outcomes(plan))


def report(threads: int, config: str) -> None:
    from cohortreg.stages.summarise import outcomes, write_report

    plan = Plan.load(json.loads(config))
    write_report(plan, outcomes(plan))


STAGES: list[Callable[..., None]] = [simulate, validate, register, score, evaluate, report]


def main() -> None:
    name, asked, *arguments = sys.argv[1:]
    process.limit_threads(threads := usable_threads(int(asked)))
    try:
        with process.tuned():
            next(stage for stage in STAGES if stage.__name__ == name)(threads, *arguments)
    except Exception as error:
        if (message := explain(error)) is None:
            traceback.print_exc()
            message = (
                f"cohortreg crashed ({type(error).__name__}: {first_line(error)}); see its log"
            )
        # The summary quotes these lines as the reason.
        sys.exit("\n".join(f"error: {line}" for line in message.splitlines()))
