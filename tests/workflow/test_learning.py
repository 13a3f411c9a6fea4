"""The rules that train networks and make the papers' tables, really run at a tiny size."""

from pathlib import Path

import nibabel as nib
import pandas as pd
import pytest
import torch
import yaml
from learners import NARROW
from phantoms import COARSE_FLAT, FLAT, moved_by, save, scan, write_cohort
from sklearn.metrics import f1_score

from cohortreg import InputError
from cohortreg.config.learning import PriorLearning
from cohortreg.io.sheet import read_sheet
from cohortreg.methods.prior_mean import load_priors
from cohortreg.stages.experiments import between
from cohortreg.stages.experiments.config import Experiments
from cohortreg.stages.experiments.plan import ExperimentPlan
from cohortreg.stages.learn_prior import observe_warps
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

    assert "intensity prior of gmm-coregnet" in (tmp_path / "results/report.html").read_text(
        "utf-8"
    )

    with (tmp_path / "subjects.tsv").open("a") as file:
        file.write("new\ts2/T1.nii\ts2/T2.nii\ts2/PD.nii\t\ttest\n")
    plan = run(command, tmp_path, config | {"training": TINY}, "--dry-run")
    assert "subject=new" in plan and "rule train" not in plan and "subject=s0" not in plan

    (tmp_path / "broken").mkdir()
    (tmp_path / "s0/T2.nii").write_text("no scan")
    (tmp_path / "broken/config.yaml").write_text("sheet: ../subjects.tsv\nmethods: [voxelmorph]")
    assert command("run", tmp_path / "broken").returncode == 1
    assert "needs two subjects" in read(tmp_path / "broken/results/summary.tsv")["reason"][1]

    config["sheet"] = str(tmp_path / "subjects.tsv")
    config["models"] = {"gmm-coregnet": str(tmp_path / "results/models/gmm-coregnet.npz")}
    assert not Plan.load(config).trained
    with pytest.raises(InputError, match="the model's reference is T1"):
        Plan.load(config | {"reference": "T2"})


def test_transbts_judges_a_users_own_scans_as_they_were_acquired(command, tmp_path):
    write_cohort(tmp_path, 8, COARSE_FLAT, shift_mm=8)
    segmentation = NARROW | {"width": 4, "epochs": 2, "batch": 4, "input_dropout": 0}
    segmentation |= {"optimiser": "muon", "learning_rate": 0.02, "cross_entropy": 1}
    own = {"source": "sheet", "sheet": "sheet.csv", "linear": "none", "misalign": False}
    own |= {"segmentation": segmentation, "rows": {"joint": {}}}
    run(command, tmp_path, {"name": "tiny", "datasets": {"own": own}})
    results = tmp_path / "results/tiny"
    scores = read(results / "tables/metrics.tsv").query("metric == 'segmentation_dice'")
    case, _, _, dice = scores.query("structure == '7'").iloc[0, 2:]
    files = f"own/data/{case}/reference", f"own/runs/joint/segmentation/{case}"
    right, found = (nib.load(results / f"{file}.labels.nii.gz").get_fdata() == 7 for file in files)
    assert 60 < dice == pytest.approx(100 * f1_score(right.ravel(), found.ravel()), abs=0.001)
    table = read(results / "tables/own-segmentation.tsv")
    assert table["Avg"][0] == pytest.approx(
        scores.query("structure == 'all'")["value"].mean(), abs=0.006
    )
    assert not (results / "tables/own-dice.tsv").exists()


def test_the_experiments_with_priors_run_from_scans_to_tables_and_figures(command, tmp_path):
    lines = ["subject,good,poor"]
    for number in range(7):
        shape = moved_by(bend_mm=1 + number / 3, flat=True)
        save(scan("T1", FLAT, shape), tmp_path / f"{number}/good.nii")
        save(scan("T2", COARSE_FLAT, shape), tmp_path / f"{number}/poor.nii")
        lines.append(f"{number},{number}/good.nii,{number}/poor.nii")
    (tmp_path / "sheet.csv").write_text("\n".join(lines))
    tuned = {"settings": {"cost": "ssd"}, "tune": {"weight": [100, 0.001]}}
    bones = {"source": "bone", "cases": [150, 3], "tuning_cases": 1}
    bones |= {"prior": {"spacing_mm": 8, "levels": 1}, "rows": {"identity": {}, "mrf-prior": tuned}}
    heads = {"source": "between", "sheet": "sheet.csv", "template": 0, "tuning_cases": 1}
    heads |= {"degrade": {"voxels": 24, "noise": 0.05}, "spacing_mm": 2}
    heads["rows"] = {"prior-mean": {}, "joint-prior": {"tune": {"weight": [1, 1000]}}}
    run(command, tmp_path, {"name": "tiny", "datasets": {"bones": bones, "heads": heads}})

    results = tmp_path / "results/tiny"
    means = (
        read(results / "tables/metrics.tsv")
        .groupby(["dataset", "method", "metric"])["value"]
        .mean()
    )
    assert means["bones", "mrf-prior", "abd"] < 0.16 < 1.5 < means["bones", "identity", "abd"]
    assert means["bones", "mrf-prior", "clusters"] == 9
    assert read(results / "tables/bones-tuning.tsv")["Chosen"].fillna("").tolist() == ["", "yes"]
    assert read(results / "tables/bones-accuracy.tsv")["Published ABD"][0] == 2.16
    assert read(results / "tables/heads-paired.tsv")["Cases"].tolist() == [6, 6]
    assert means["heads", "joint-prior", "good_ncc"] > 0.9
    for figure in ("bones-clusters", "bones-results", "heads-clusters", "heads-results"):
        assert (results / f"figures/{figure}.png").stat().st_size > 5000

    # No prior that tests or tunes for a subject has seen that subject's field.
    sheet, prior = read_sheet(results / "heads/data/subjects.tsv"), results / "heads/priors/x.npz"
    observed = observe_warps([s.warp for s in sheet.subjects], PriorLearning(), "none").fields[
        "warp"
    ]
    fields = {s.id: levels[-1] for s, levels in zip(sheet.subjects, observed, strict=True)}
    for fold in between.folds(sheet, prior, 1):
        tested = {trial.subject.id for trial in fold.test}
        for trial in (*fold.tuning, *fold.test):
            assert (trial in fold.test) == (trial.subject.id in tested)
            unseen = {trial.subject.id} | (tested if trial in fold.tuning else set())
            expected = torch.stack([x for name, x in fields.items() if name not in unseen]).mean(0)
            torch.testing.assert_close(load_priors(trial.prior)[1][0].mean, expected)


def test_a_study_learns_one_prior_from_its_sound_subjects_and_shows_it(command, tmp_path):
    sheet = write_cohort(tmp_path, 5, COARSE_FLAT)
    save(scan("T1", ((20, 32), COARSE_FLAT[1])), tmp_path / "s0/T1.nii")
    (tmp_path / "s1/T2.nii").write_bytes((tmp_path / "s1/T2.nii").read_bytes()[:900])
    config = {"sheet": sheet.name, "methods": ["joint-prior", "prior-mean"], "threads": 1}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    assert command("run", tmp_path).returncode == 1
    failed = read(tmp_path / "results/summary.tsv").query("status == 'failed'")
    assert failed["subject"].tolist() == ["s0", "s0", "s1", "s1"]
    assert "covers 64×102 mm" in failed["reason"][0] and "cannot be read" in failed["reason"][2]
    page = (tmp_path / "results/report.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 1 and "prior of joint-prior, prior-mean" in page
    plan = run(command, tmp_path, config | {"joint_prior": {"weight": 2}}, "--dry-run")
    assert "joint-prior, subject=s2" in plan and "prior-mean, subject=s2" not in plan
    assert "rule deformation_prior" not in plan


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
        assert set(paper[name].rows) == set(reduced[name].rows) - {"pyramid-net-brief"}
    assert paper["carotid"].shape == [128, 128, 32] and list(paper) == list(reduced)
    clinical = paper["carotid-clinical"]
    assert set(clinical.rows) == {row for row in paper["carotid"].rows if "-no-" not in row} - {
        "x-coreg"
    }
    assert (clinical.segmentation.width, clinical.segmentation.token_width) == (16, 512)
    assert not clinical.candidates("gmm-coregnet")[0]["background"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rows": {"mine": {}}}, "say which method"),
        ({"rows": {"ape": {"tune": {"bendng": [1]}}}}, "did you mean bending"),
        ({"rows": {"a b": {"method": "joint"}}}, "letters"),
        ({"shape": [8, 8, 8]}, "16"),
        ({"segmentation": {"heads": 7}}, "multiple of heads"),
        ({"source": "bone", "rows": {"voxelmorph": {}}}, "no labels or groups"),
        ({"source": "sheet", "sheet": "a.csv", "misalign": False}, "only segmentation"),
    ],
)
def test_a_mistake_in_an_experiment_is_named_before_any_work(change, message):
    dataset = {"source": "carotid", "rows": {"joint": {}}} | change
    with pytest.raises(InputError, match=message):
        ExperimentPlan.load({"name": "x", "datasets": {"necks": dataset}})
