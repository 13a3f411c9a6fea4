"""Gather a study's results into its tables and report, whether or not all subjects finished."""

import json
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from cohortreg import layout
from cohortreg.config.methods import PRIORS
from cohortreg.evaluation.cohort import flag_outliers
from cohortreg.evaluation.outcome import METRIC_COLUMNS, TRUTH_METRICS, WORST_OF, Outcome
from cohortreg.evaluation.status import STATUSES
from cohortreg.io.atomic import write_text
from cohortreg.io.record import read_record
from cohortreg.io.tables import write_table
from cohortreg.report.page import render
from cohortreg.stages.plan import RESULTS, Plan, log_file, result_folder, scores_file

LISTED = 10


def _reason_in(log: Path) -> str:
    if not log.exists():
        return "was not run; run the study again"
    lines = log.read_text(errors="replace").splitlines()
    errors = [line.removeprefix("error: ") for line in lines if line.startswith("error: ")]
    return " | ".join(errors) or f"was stopped, perhaps for lack of memory or time; see {log}"


def failure_reason(plan: Plan, method: str, folder: str) -> str:
    if method in PRIORS and not Path(str(plan.model(method))).exists():
        return "learning the prior: " + _reason_in(RESULTS / "logs" / "deformation_prior.log")
    if method in plan.networks and not (RESULTS / "examples" / layout.EXAMPLES).exists():
        return "preparing to train: " + _reason_in(RESULTS / "logs" / "prepare.log")
    if method in plan.trained and not Path(str(plan.model(method))).exists():
        return "training: " + _reason_in(RESULTS / "logs" / "train" / f"{method}.log")
    return _reason_in(log_file(method, folder))


def outcomes(plan: Plan) -> list[Outcome]:
    return flag_outliers(list(_own_outcomes(plan)))


def _own_outcomes(plan: Plan) -> Iterator[Outcome]:
    for folder, subject in plan.subjects.items():
        for method in plan.methods:
            result, scores = result_folder(method, folder), scores_file(method, folder)
            if reason := plan.skip_reason(folder, method):
                yield Outcome(subject.id, method, "skipped", reason)
            elif not (result / layout.RECORD).exists():
                yield Outcome(subject.id, method, "failed", failure_reason(plan, method, folder))
            else:
                record = read_record(result)
                known = (
                    json.loads(scores.read_bytes()) if plan.study.demo and scores.exists() else []
                )
                status, reason = record["status"], record["reason"]
                yield Outcome(
                    subject.id, method, status, reason, record, known, result / layout.PICTURES
                )


def write_tables(plan: Plan, found: Sequence[Outcome]) -> None:
    dataset = "demo" if plan.study.demo else "study"
    long_form = [(dataset, o.method, o.subject, *row) for o in found for row in o.metrics()]
    rows = [dict(zip(METRIC_COLUMNS, row, strict=True)) for row in long_form]
    write_table(RESULTS / "metrics.tsv", METRIC_COLUMNS, rows)

    figures = [*(TRUTH_METRICS if plan.study.demo else ()), *WORST_OF, "seconds"]
    summary = [
        {"subject": o.subject, "method": o.method, "status": o.status, "reason": o.reason}
        | o.figures()
        | {"folder": o.record and f"{o.method}/{layout.safe_name(o.subject)}"}
        for o in found
    ]
    columns = ["subject", "method", "status", "reason", *figures, "folder"]
    write_table(RESULTS / "summary.tsv", columns, summary)


def write_report(plan: Plan, found: Sequence[Outcome]) -> None:
    page = RESULTS / layout.REPORT
    files = {method: Path(file) for method in plan.methods if (file := plan.model(method))}
    learned = {}
    if files := {method: file for method, file in files.items() if file.exists()}:
        from cohortreg.report.learned import draw_learned  # brings torch and matplotlib

        learned = dict(draw_learned(files, RESULTS / layout.PICTURES))
    write_text(page, render(found, page, plan.study.demo is not None, learned=learned))


def overview(plan: Plan, found: Sequence[Outcome]) -> str:
    """A few lines for the terminal."""
    lines = [""]
    for method in plan.methods:
        own = [outcome for outcome in found if outcome.method == method]
        counts = Counter(outcome.status for outcome in own)
        line = f"{method}: " + ", ".join(f"{counts[s]} {s}" for s in STATUSES if counts[s])
        if scored := [outcome.figures() for outcome in own if outcome.scores]:
            error, seconds = (
                statistics.mean(f[k] for f in scored) for k in ("error_mm", "seconds")
            )
            line += f"; simulated error {error:.2f} mm, {seconds:.1f} s a subject"
        lines.append(line)
    doubtful = sorted((o for o in found if o.status != "ok"), key=Outcome.badness)
    lines += [f"  {o.subject} ({o.method}) {o.status}: {o.reason}" for o in doubtful[:LISTED]]
    if len(doubtful) > LISTED:
        lines.append(f"  and {len(doubtful) - LISTED} more")
    return "\n".join([*lines, f"Report: {(RESULTS / layout.REPORT).absolute()}"])


def conclude(plan: Plan, failed: bool) -> None:
    """End a run. After a failure Snakemake skips the last rules, so their work is done here."""
    found = outcomes(plan)
    if failed:
        write_tables(plan, found)
        write_report(plan, found)
    elif any(outcome.status == "failed" for outcome in found):  # only some rules were asked for
        return
    print(overview(plan, found), flush=True)
