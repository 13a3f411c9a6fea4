"""The rules that train networks and make the papers' tables, really run at a tiny size."""

from pathlib import Path

import pandas as pd
import pytest
import yaml
from phantoms import COARSE_FLAT, FLAT, write_cohort

from cohortreg import InputError
from cohortreg.stages.experiments.config import Experiments
from cohortreg.stages.experiments.plan import ExperimentPlan
from cohortreg.stages.plan import Plan

ROOT = Path(__file__).parents[2]
TINY = {"epochs": 1, "batch": 16, "patch_voxels": 16}


def run(command, folder, config, *flags):
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    done = command("run", folder, *(["--", *flags] if flags else []))
    logs = "".join(log.read_text() for log in folder.glob("results/**/*.log"))
    assert done.returncode == 0, done.stderr + logs
    return done.stdout + done.stderr


def read(path):
    return pd.read_csv(path, sep="\t", dtype={"structure": str})


def test_experiments_run_from_scans_to_tables_and_figures(command, tmp_path):
    write_cohort(tmp_path, 5, COARSE_FLAT, shift_mm=0)
    own = {
        "source": "sheet",
        "sheet": "sheet.csv",
        "linear": "none",
        "copies": 2,
        "shape": [30, 32],
        "reach_mm": 8,
        "training": TINY,
        "rows": {
            "identity": {},
            "ape": {"settings": {"steps": 20}, "tune": {"spacing_mm": [3, 40]}},
            "gmm-coregnet": {},
            "gmm-coregnet-no-label": {"method": "gmm-coregnet", "settings": {"label": 0}},
        },
    }
    necks = {"source": "carotid", "cases": [1, 1, 3], "shape": [32, 32, 16]}
    necks["rows"] = {"identity": {}, "joint": {}}
    config = {"name": "tiny", "datasets": {"own": own, "necks": necks}}
    run(command, tmp_path, config)

    results = tmp_path / "results/tiny"
    metrics = read(results / "tables/metrics.tsv")
    assert list(metrics) == ["dataset", "method", "case", "structure", "metric", "value"]
    dice = (
        metrics.query("metric == 'dice'")
        .groupby(["dataset", "method", "structure"])["value"]
        .mean()
    )
    table = read(results / "tables/necks-dice.tsv").set_index("Method")
    assert table.loc["joint", "Avg"] == pytest.approx(dice["necks", "joint", "all"], abs=0.006)
    assert table.loc["joint", "VM"] == pytest.approx(dice["necks", "joint", "VM"], abs=0.006)
    assert table.loc["identity", "Avg"] + 5 < table.loc["joint", "Avg"]
    assert table.loc["identity", "Published Avg"] == 70.18
    assert dice["own", "ape", "all"] > dice["own", "identity", "all"]
    assert not [column for column in read(results / "tables/own-dice.tsv") if "Published" in column]
    assert read(results / "tables/own-ablation.tsv")["Steps"][0] == "8 (undertrained)"
    tuning = read(results / "tables/own-tuning.tsv")
    assert tuning["Chosen"][tuning["Dice"].idxmax()] == "yes" and tuning["Chosen"].count() == 1
    for kind in ("contours", "mixture", "losses"):
        assert all(
            (results / f"figures/own-{kind}.{x}").stat().st_size > 3000 for x in ("png", "pdf")
        )

    cases = read(results / "own/data/subjects.tsv")
    assert cases.groupby(cases["subject"].str[:2])["split"].nunique().max() == 1
    tested = metrics.query("dataset == 'own' and metric == 'dice'")["case"]
    assert set(tested) == set(cases.query("split == 'test'")["subject"])

    run(command, tmp_path, config, "--report", "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "necks-dice.tsv" in page and "own-contours.png" in page

    assert "Nothing to be done" in run(command, tmp_path, config)
    own["rows"]["gmm-coregnet-no-label"]["settings"]["bending"] = 5
    plan = run(command, tmp_path, config, "--dry-run")
    rows = {line.split("row=")[1].split(",")[0] for line in plan.splitlines() if "row=" in line}
    assert rows == {"gmm-coregnet-no-label"}


def test_a_study_trains_its_network_and_skips_subjects_that_it_cannot_take(command, tmp_path):
    sheet = write_cohort(tmp_path, 4, FLAT, ("T1", "T2", "PD"))
    header, *rows = sheet.read_text().splitlines()
    rows[2:] = [
        rows[2].replace("s2/labels.nii", "") + ",test",
        rows[3].replace("s3/PD.nii", "") + ",test",
    ]
    sheet.write_text("\n".join([header + ",split", *rows]))
    assert command("init", tmp_path, "--sheet", sheet).returncode == 0
    config = {"sheet": "subjects.tsv", "methods": ["gmm-coregnet", "joint-labels"], "threads": 1}
    run(command, tmp_path, config | {"training": TINY})
    summary = read(tmp_path / "results/summary.tsv").set_index(["subject", "method"])
    assert summary.query("status != 'ok'")["reason"].to_dict() == {
        ("s2", "joint-labels"): "has no labels, which joint-labels needs",
        ("s3", "gmm-coregnet"): "has no PD, which gmm-coregnet needs",
    }

    with (tmp_path / "subjects.tsv").open("a") as file:
        file.write("new\ts2/T1.nii\ts2/T2.nii\ts2/PD.nii\t\ttest\n")
    plan = run(command, tmp_path, config | {"training": TINY}, "--dry-run")
    assert "subject=new" in plan and "rule train" not in plan and "subject=s0" not in plan

    (tmp_path / "broken").mkdir()
    (tmp_path / "s0/T2.nii").write_text("no scan")
    (tmp_path / "broken/config.yaml").write_text("sheet: ../subjects.tsv\nmethods: [voxelmorph]")
    assert command("run", tmp_path / "broken").returncode == 1
    assert "s0/T2.nii" in read(tmp_path / "broken/results/summary.tsv")["reason"][1]

    config["sheet"] = str(tmp_path / "subjects.tsv")
    config["models"] = {"gmm-coregnet": str(tmp_path / "results/models/gmm-coregnet.npz")}
    assert not Plan.load(config).trained
    with pytest.raises(InputError, match="the model's reference is T1"):
        Plan.load(config | {"reference": "T2"})


def test_the_paper_preset_has_the_papers_settings_and_reduced_has_its_rows():
    paper, reduced = (
        Experiments(**yaml.safe_load((ROOT / f"config/{name}.yaml").read_text())).datasets
        for name in ("paper", "reduced")
    )
    printed = {
        "epochs": 500,
        "batch": 1,
        "optimiser": "adam",
        "learning_rate": 1e-4,
        "bending": 100,
    }
    for name, dispersion, cases in (("brainweb", 5, [252, 36, 72]), ("carotid", 2, [160, 25, 45])):
        (settings,) = paper[name].candidates("gmm-coregnet")
        assert settings.items() >= (printed | {"dispersion": dispersion, "label": 1}).items()
        assert paper[name].cases == reduced[name].cases == cases
        assert list(paper[name].rows) == list(reduced[name].rows)
    assert paper["carotid"].shape == [128, 128, 32]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rows": {"mine": {}}}, "say which method"),
        ({"rows": {"ape": {"tune": {"bendng": [1]}}}}, "did you mean bending"),
        ({"rows": {"a b": {"method": "joint"}}}, "letters"),
        ({"shape": [8, 8, 8]}, "16"),
    ],
)
def test_a_mistake_in_an_experiment_is_named_before_any_work(change, message):
    dataset = {"source": "carotid", "rows": {"joint": {}}} | change
    with pytest.raises(InputError, match=message):
        ExperimentPlan.load({"name": "x", "datasets": {"necks": dataset}})
