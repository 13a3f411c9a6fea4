"""`snakemake --cores 8 --use-conda` in a fresh clone, with the demo made smaller."""

import contextlib
import json
import os
import re
import sys
import time
from pathlib import Path

import psutil
import yaml

from cohortreg.cpus import usable_threads


def threads_at_work(run):
    """Over the stages that compute; each names its threads after its own name."""
    total = 0
    for child in run.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            line = child.cmdline()
            if line[:2] == ["python", "-P"] and line[3] in ("simulate", "register", "score"):
                total += usable_threads(int(line[4]))
    return total


def test_the_demo_runs_in_the_pinned_environments_without_thrashing(
    checkout, call, summary, tmp_path
):
    call("git", "clone", checkout, clone := tmp_path / "clone")
    config = yaml.safe_load((clone / "config/config.yaml").read_text())
    config["demo"] = {"subjects": 2, "spacing_mm": 5}
    (clone / "config/config.yaml").write_text(yaml.safe_dump(config))

    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    line, options = (
        ["snakemake", "--cores", "8", "--use-conda"],
        {"cwd": clone, "env": os.environ | path},
    )
    run, busiest = psutil.Popen(line, **options), 0
    while run.poll() is None:
        busiest = max(busiest, threads_at_work(run))
        time.sleep(0.5)
    assert run.returncode == 0
    assert 0 < busiest <= usable_threads()
    assert len(summary(clone)) == 4

    pins = dict(re.findall(r"- ([\w-]+)=([\d.]+)", (clone / "envs/ants.yaml").read_text()))
    for method in ("joint", "syn"):
        used = json.loads((clone / f"results/{method}/sim-01/registration.json").read_text())[
            "versions"
        ]
        assert used["nibabel"] == pins["nibabel"] and used["python"].startswith(pins["python"])
    assert "Nothing to be done" in call(*line, **options)
