"""On a one-node SLURM that the test starts on the loopback address, as root."""

import contextlib
import csv
import os
import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import cohortreg
from cohortreg.io.model import read_weights

NO_ACCOUNTING = ["--slurm-status-command", "squeue", "--slurm-no-account"]
IMPATIENT = [
    "--slurm-init-seconds-before-status-checks",
    "1",
    "--seconds-between-status-checks",
    "1",
]


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, call):
    """The environment in which SLURM's commands reach this cluster and no other."""
    folder, host = tmp_path_factory.mktemp("slurm"), socket.gethostname().split(".")[0]
    settings = {
        "ClusterName": "test",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "AuthInfo": f"socket={folder}/munge.socket",
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "SchedulerParameters": "batch_sched_delay=0",
        "SlurmdParameters": "config_overrides",
        "MinJobAge": 86_400,
        "MailProg": shutil.which("true"),
        **{f"{daemon}Port": free_port() for daemon in ("Slurmctld", "Slurmd")},
        **{f"{daemon}PidFile": folder / f"{daemon}.pid" for daemon in ("Slurmctld", "Slurmd")},
        "StateSaveLocation": folder / "state",
        "SlurmdSpoolDir": folder / "spool",
        "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000",
        "PartitionName": "all Nodes=ALL Default=YES",
    }
    (conf := folder / "slurm.conf").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    # Snakemake's plugin clears SLURM's variables inside a job, and then calls srun.
    (folder / "srun").write_text(
        f'#!/bin/sh\nexec env SLURM_CONF={conf} {shutil.which("srun")} "$@"\n'
    )
    (folder / "srun").chmod(0o755)
    environment = os.environ | {"SLURM_CONF": str(conf), "PATH": f"{folder}:{os.environ['PATH']}"}
    call("mungekey", "--create", "--keyfile", folder / "munge.key")
    kinds = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
    munge = [
        "munged",
        "-F",
        "--force",
        *(f"--{k}={folder}/munge.{end}" for k, end in kinds.items()),
    ]
    with contextlib.ExitStack() as running:
        for line in (munge, ["slurmctld", "-D"], ["slurmd", "-D"]):
            daemon = running.enter_context(subprocess.Popen(line, env=environment, cwd=folder))
            running.callback(daemon.terminate)
            wait_until((folder / "munge.socket").exists, 20)
        wait_until(lambda: call("sinfo", "-h", "-o", "%t", env=environment).strip() == "idle", 60)
        yield environment


def test_a_cohort_runs_and_cancelled_training_goes_on_to_the_same_model(
    cluster, call, make_study, summary, tmp_path
):
    training = {"epochs": 30, "batch": 4}
    study = make_study(methods=["gmm-coregnet"], training=training)
    line = [
        sys.executable,
        "-m",
        "cohortreg",
        "run",
        study,
        "--slurm",
        "--",
        *NO_ACCOUNTING,
        *IMPATIENT,
    ]

    def jobs(*filters):
        listed = call("squeue", "-h", "-o", "%i %T %m %k", *filters, env=cluster)
        return sorted((line.split() for line in listed.splitlines()), key=lambda job: int(job[0]))

    with subprocess.Popen(line, env=cluster) as run:
        checkpoint = study / "results/models/gmm-coregnet.checkpoint"
        wait_until(lambda: checkpoint.exists() or run.poll() is not None)
        (training_job,) = [job for job in jobs("--states=RUNNING") if "train" in job[3]]
        call("scancel", training_job[0], env=cluster)
    assert run.returncode == 0
    assert len(summary(study)) == 3

    submitted = jobs("--states=all")
    cancelled, retried = [job for job in submitted if "train" in job[3]]
    assert len(submitted) == 6, (
        "preparing and pooling share a job; then two trainings, three subjects"
    )
    assert (cancelled[1], retried[1]) == ("CANCELLED", "COMPLETED")
    assert int(retried[2].rstrip("M")) == 2 * int(cancelled[2].rstrip("M"))
    first_step = int((study / "results/logs/train/gmm-coregnet.log").read_text().split()[1])
    assert first_step > 20, "it started again from the beginning"

    asked = min(int(job[2].rstrip("M")) for job in submitted)
    for benchmark in study.glob("results/benchmarks/**/*.tsv"):
        (used,) = csv.DictReader(benchmark.read_text().splitlines(), delimiter="\t")
        assert float(used["max_rss"]) < asked

    sheet = tmp_path / "scans elsewhere/sheet.csv"
    cohortreg.fit(sheet, tmp_path / "whole.npz", linear="none", threads=1, **training)
    resumed = read_weights(study / "results/models/gmm-coregnet.npz")
    np.testing.assert_equal(resumed, read_weights(tmp_path / "whole.npz"))
