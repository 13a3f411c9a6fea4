"""Gather every score into one long-form file, and derive the tables from that file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from cohortreg.config import NETWORKS
from cohortreg.evaluation.outcome import METRIC_COLUMNS
from cohortreg.io.model import read_model
from cohortreg.io.tables import write_table
from cohortreg.report.comparison import SIMULATOR, TRAINING, Comparison, fixed
from cohortreg.report.published import PUBLISHED
from cohortreg.report.table import Table
from cohortreg.stages.experiments.plan import ExperimentPlan, mean_dice


def _measured(plan: ExperimentPlan, name: str) -> Iterator[tuple[Any, ...]]:
    """Method, case, structure, metric and value."""
    source = plan.config.datasets[name]
    files = dict(zip(source.rows, plan.test_scores(name), strict=True))
    for row, file in (files | {SIMULATOR: plan.ceiling(name)}).items():
        for case, label, metric, value in json.loads(file.read_bytes()):
            structure = label if label == "all" else source.structure(int(label))
            yield row, case, structure, metric, round(value, 5)
        if row in files and source.method(row) in NETWORKS:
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


def gather(plan: ExperimentPlan, metrics: Path) -> None:
    """Of every data set that has finished, whether or not this run asked for it."""
    finished = [
        name for name in plan.config.datasets if all(file.exists() for file in plan.scores(name))
    ]
    rows = [(name, *row) for name in finished for row in _measured(plan, name)]
    write_table(metrics, METRIC_COLUMNS, (dict(zip(METRIC_COLUMNS, r, strict=True)) for r in rows))

    as_text = dict.fromkeys(METRIC_COLUMNS[:-1], str)
    frame = pd.read_csv(metrics, sep="\t", dtype=as_text, keep_default_na=False)
    for name in finished:
        source, own = plan.config.datasets[name], frame[frame["dataset"] == name]
        structures = list(source.structures[1:]) or sorted({*own["structure"]} - {"all"}, key=int)
        published = PUBLISHED.get(source.source, {})
        tables = Comparison(plan.title(name), own, structures, published).tables()
        for kind, table in (tables | {"tuning": _tuning(plan, name)}).items():
            if table.rows:
                table.write(metrics.parent / f"{name}-{kind}")
