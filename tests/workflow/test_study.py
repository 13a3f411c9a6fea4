"""The workflow, really run."""

import contextlib
import csv
import os
import re
import runpy
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import nibabel as nib
import numpy as np
import psutil
import pytest
import yaml
from phantoms import FLAT, error_mm, moved_by, rigid, save, scan

import cohortreg
from cohortreg.config.runs import Workflow
from cohortreg.stages.containers import apptainer_variables

ROOT = Path(__file__).parents[2]
SHOWS = moved_by(rigid((0, 0, 5), (3, -2, 0)), bend_mm=1.5, flat=True)


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def finished(study):
    return {
        p.parent.name: p.stat().st_mtime_ns for p in study.glob("results/*/*/registration.json")
    }


def test_a_study_survives_bad_subjects_and_redoes_only_what_changed(command, tmp_path):
    scans, study = tmp_path / "my scans {x} $(touch no)", tmp_path / "a study"
    save(scan("T1", FLAT), scans / "t1.nii.gz")
    good = save(scan("T2", FLAT, SHOWS), scans / "t2.nii.gz")
    save(scan("PD", FLAT), scans / "pd.nii.gz")
    save(scan("T2", FLAT, anatomy=3), scans / "other.nii.gz")
    (scans / "cut.nii.gz").write_bytes(good.read_bytes()[:9000])
    (scans / "sheet.csv").write_text(
        "subject,T1,T2,PD\n"
        "001,t1.nii.gz,t2.nii.gz,pd.nii.gz\n"
        "=$(touch no) <b> {x}',t1.nii.gz,t2.nii.gz,\n"
        "cut,t1.nii.gz,cut.nii.gz,\n"
        "wrong,t1.nii.gz,other.nii.gz,\n"
        "alone,t1.nii.gz,,\n"
    )
    assert command("init", study, "--sheet", scans / "sheet.csv").returncode == 0
    first = command("run", study)
    assert first.returncode == 1
    summary = table(study / "results/summary.tsv")
    assert [(row["subject"], row["status"]) for row in summary] == [
        ("001", "ok"),
        ("'=$(touch no) <b> {x}'", "ok"),
        ("cut", "failed"),
        ("wrong", "check"),
        ("alone", "skipped"),
    ]
    assert "cut.nii.gz: cannot be read" in summary[2]["reason"]
    page = (study / "results/report.html").read_text(encoding="utf-8")
    assert page.index(">cut<") < page.index(">wrong<") < page.index(">001<")
    assert "report.html" in first.stdout
    assert not list(tmp_path.rglob("no"))
    assert error_mm(cohortreg.Registration.load(study / "results/joint/001"), SHOWS, "T2") < 0.2

    before = finished(study)
    assert command("run", study).returncode == 1
    shutil.copy(good, scans / "cut.nii.gz")
    shutil.copy(good, scans / "other.nii.gz")
    os.utime(scans / "other.nii.gz", (1e9, 1e9))  # restored from a backup
    with (study / "subjects.tsv").open("a") as sheet:
        sheet.write(f"new\t{scans / 't1.nii.gz'}\t{good}\t\n")
    assert command("run", study).returncode == 0
    after = finished(study)
    assert {name for name in after if after[name] != before.get(name)} == {"cut", "wrong", "new"}
    assert [row["status"] for row in table(study / "results/summary.tsv")].count("ok") == 5
    assert "Nothing to be done" in (done := command("run", study)).stdout + done.stderr


def test_mistakes_in_config_and_sheet_come_together_before_any_work(command, tmp_path):
    assert command("init", tmp_path).returncode == 0
    with (tmp_path / "subjects.tsv").open("a") as sheet:
        sheet.write("a\tx.nii\ty.nii\n")
    with (tmp_path / "config.yaml").open("a") as config:
        config.write("linaer: affine\n")
    done = command("run", tmp_path)
    assert done.returncode == 1
    assert "did you mean linear?" in done.stderr
    assert done.stderr.count("does not exist") == 2
    assert not (tmp_path / "results").exists()
    assert "--overwrite" in command("init", tmp_path, "--demo").stderr


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel, unpacked as an installer would."""
    folder = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    return folder


def test_the_demo_runs_from_a_wheel_and_joint_beats_syn(command, installed, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(installed)}
    assert command("init", tmp_path, "--demo", env=environment).returncode == 0
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    config |= {"demo": {"subjects": 1, "spacing_mm": 4}, "threads": 1}
    config["methods"].append("identity")
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    done = command("run", tmp_path, "--", "--cores", 8, "--verbose", env=environment)
    assert done.returncode == 0, done.stderr
    assert str(installed / "cohortreg/bundle/workflow/Snakefile") in done.stdout + done.stderr
    error = {
        row["method"]: float(row["error_mm"]) for row in table(tmp_path / "results/summary.tsv")
    }
    assert error["identity"] > 5
    assert error["joint"] < 0.6 * error["syn"] < 0.3 * error["identity"]
    assert "simulated subject" in (tmp_path / "results/report.html").read_text(encoding="utf-8")


def test_the_conda_environments_follow_pyproject():
    script = runpy.run_path(ROOT / "scripts/write_envs.py")
    written = {path.stem: path.read_text() for path in ROOT.glob("envs/*.yaml")}
    assert written == {name: script["environment"](name) for name in script["FLAVOURS"]}, (
        "make envs"
    )


def test_a_container_is_given_a_few_folders_that_hold_every_scan(tmp_path, monkeypatch):
    for name in ("study", "scans/a", "scans/b"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "scans/b/link.nii").symlink_to("/srv/annex/objects/1.nii")
    monkeypatch.chdir(tmp_path / "study")
    monkeypatch.setenv("APPTAINER_BIND", "/own")
    files = [Path("../scans/a/t1.nii"), Path("../scans/b/link.nii")]
    found = apptainer_variables(Workflow(container="cpu.sif"), files)
    assert found == {"APPTAINER_BIND": f"/own,/srv/annex/objects,{tmp_path}/scans"}
    with pytest.raises(cohortreg.InputError, match="set cuda_container"):
        apptainer_variables(Workflow(container="cpu.sif", device="cuda"), files)


def test_a_killed_job_is_reported_and_a_killed_run_resumes(command, tmp_path):
    save(scan("T1", FLAT), tmp_path / "t1.nii")
    save(scan("T2", FLAT), tmp_path / "t2.nii")
    (tmp_path / "subjects.tsv").write_text(
        "subject\tT1\tT2\na\tt1.nii\tt2.nii\nb\tt1.nii\tt2.nii\n"
    )
    assert command("init", tmp_path).returncode == 0

    def start_until_registering():
        run = psutil.Popen(
            [sys.executable, "-m", "cohortreg", "run", tmp_path, "--", "--cores", "1"]
        )
        while run.poll() is None:
            for child in run.children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    if "register" in child.cmdline():
                        return run, child
            time.sleep(0.02)
        raise AssertionError("no subject was registered")

    run, job = start_until_registering()
    job.kill()
    assert run.wait() == 1
    rows = {row["status"]: row for row in table(tmp_path / "results/summary.tsv")}
    assert set(rows) == {"ok", "failed"}
    assert "was stopped" in rows["failed"]["reason"]

    run, _ = start_until_registering()
    processes = [run, *run.children(recursive=True)]
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=2)
    before = finished(tmp_path)
    assert command("run", tmp_path).returncode == 0
    assert len(before) == 1 and before.items() < finished(tmp_path).items()


def test_cluster_requests_follow_the_scans_and_only_our_methods_ask_for_a_gpu(command, tmp_path):
    for name, size in (("small", 64), ("large", 512)):
        header = nib.Nifti1Header()
        header.set_data_shape((size,) * 3)
        header.set_sform(np.eye(4))
        (tmp_path / f"{name}.nii").write_bytes(header.binaryblock + bytes(100))
    rows = "".join(f"{name}\t{name}.nii\t{name}.nii\n" for name in ("small", "large"))
    (tmp_path / "subjects.tsv").write_text("subject\tT1\tT2\n" + rows)
    (tmp_path / "config.yaml").write_text(
        "sheet: subjects.tsv\nmethods: [joint, syn]\ndevice: cuda\n"
    )
    done = command("run", tmp_path, "--slurm", "--", "--dry-run")
    pattern = r"wildcards: method=(\w+), subject=(\w+)\n.*?resources: ([^\n]*)"
    asked = {(m, s): line for m, s, line in re.findall(pattern, done.stdout + done.stderr, re.S)}
    memory = {job: int(re.search(r"mem_mb=(\d+)", line)[1]) for job, line in asked.items()}
    assert memory["joint", "small"] < 2000 < 5000 < memory["joint", "large"] < 16_000
    assert {method for (method, _), line in asked.items() if "gpu=1" in line} == {"joint"}
