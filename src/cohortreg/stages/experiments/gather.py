"""Gather every score into one long-form file, and derive the tables from that file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from cohortreg.config.methods import NETWORKS
from cohortreg.evaluation.outcome import METRIC_COLUMNS
from cohortreg.io.model import read_model
from cohortreg.io.tables import write_table
from cohortreg.report.comparison import SIMULATOR, Comparison, fixed
from cohortreg.report.pair_tables import PairComparison
from cohortreg.report.published import PUBLISHED, PUBLISHED_ABD
from cohortreg.report.table import Table
from cohortreg.stages.experiments.config import Bone
from cohortreg.stages.experiments.plan import TRAINING, TUNING, ExperimentPlan, mean_dice


def _measured(plan: ExperimentPlan, name: str) -> Iterator[tuple[Any, ...]]:
    """Method, case, structure, metric and value."""
    source = plan.config.datasets[name]
    files = dict(zip(source.rows, plan.test_scores(name), strict=True))
    scored = [*files.items(), *plan.segmentations(name).items()]
    scored += [] if plan.has_pairs(name) else [(SIMULATOR, plan.ceiling(name))]
    for row, file in scored:
        for case, label, metric, value in json.loads(file.read_bytes()):
            structure = label if label == "all" else source.structure(int(label))
            yield row, case, structure, metric, round(value, 5)
    for row in source.rows:
        if source.method(row) in NETWORKS:
            model = read_model(plan.model(name, row, plan.chosen(name, row)))
            figures = {
                "steps": model.steps,
                "best_step": model.best_step,
                "undertrained": int(model.undertrained),
                "training_seconds": model.provenance["seconds"],
            }
            yield from ((row, TRAINING, "all", *figure) for figure in figures.items())


def _tuning(plan: ExperimentPlan, name: str) -> Table:
    rows: list[dict[str, object]] = []
    for row, own in plan.config.datasets[name].rows.items():
        for number, file in enumerate(plan.tuning_scores(name, row)):
            tried = plan.candidates(name, row)[number]
            rows.append(
                {
                    "Method": row,
                    "Settings": ", ".join(f"{key}: {tried[key]}" for key in own.tune),
                    "Dice": fixed(mean_dice(file), 2),
                    "Chosen": "yes" * (number == plan.chosen(name, row)),
                }
            )
    return Table(f"{plan.title(name)}: each candidate's Dice on validation cases.", rows)


def _pair_tuning(plan: ExperimentPlan, name: str) -> Table:
    rows: list[dict[str, object]] = []
    source = plan.config.datasets[name]
    for (row, own), scores in zip(source.rows.items(), plan.test_scores(name), strict=True):
        for fold, tuned in enumerate(json.loads(scores.with_name(TUNING).read_bytes()), start=1):
            for number, (tried, mean) in enumerate(
                zip(source.candidates(row), tuned["means"], strict=False)
            ):
                settings = ", ".join(f"{key}: {tried[key]}" for key in own.tune)
                found = {"Score": fixed(mean, 3), "Chosen": "yes" * (number == tuned["chosen"])}
                rows.append({"Method": row, "Fold": fold, "Settings": settings, **found})
    return Table(
        f"{plan.title(name)}: each candidate's ABD, or else error, on training pairs.", rows
    )


def _tables(plan: ExperimentPlan, name: str, own: pd.DataFrame) -> dict[str, Table]:
    source, title = plan.config.datasets[name], plan.title(name)
    if plan.has_pairs(name):
        condition = (source.noise, source.corrupted) if isinstance(source, Bone) else None
        printed = PUBLISHED_ABD.get(condition, {}) if condition else {}
        return PairComparison(title, own, printed).tables() | {"tuning": _pair_tuning(plan, name)}
    structures = list(source.structures[1:]) or sorted({*own["structure"]} - {"all"}, key=int)
    tables = Comparison(title, own, structures, PUBLISHED.get(source.source, {})).tables()
    return tables | {"tuning": _tuning(plan, name)}


def _all_conditions(plan: ExperimentPlan, frame: pd.DataFrame) -> Table:
    """The table of Glocker et al.'s Fig. 2."""
    rows: list[dict[str, object]] = []
    for name, own in frame[frame["metric"] == "abd"].groupby("dataset", sort=False):
        by_method = own.groupby("method", sort=False)["value"]
        rows.append(
            {"Target": name} | {m: f"{x.mean():.2f} (±{x.std():.2f})" for m, x in by_method}
        )
    return Table(
        f"Simulated bones, preset {plan.config.name}: ABD in pixels, and its deviation.", rows
    )


def gather(plan: ExperimentPlan, metrics: Path) -> None:
    """Of every data set that has finished, whether or not this run asked for it."""
    finished = [
        name for name in plan.config.datasets if all(file.exists() for file in plan.scores(name))
    ]
    rows = [(name, *row) for name in finished for row in _measured(plan, name)]
    write_table(metrics, METRIC_COLUMNS, (dict(zip(METRIC_COLUMNS, r, strict=True)) for r in rows))

    as_text = dict.fromkeys(METRIC_COLUMNS[:-1], str)
    frame = pd.read_csv(metrics, sep="\t", dtype=as_text, keep_default_na=False)
    tables = {"abd": _all_conditions(plan, frame)}
    for name in finished:
        own = _tables(plan, name, frame[frame["dataset"] == name])
        tables |= {f"{name}-{kind}": table for kind, table in own.items()}
    for stem, table in tables.items():
        if table.rows:
            table.write(metrics.parent / stem)
