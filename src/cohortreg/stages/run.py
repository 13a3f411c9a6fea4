"""Run the bundled workflow on a study's folder."""

import contextlib
import fcntl
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from cohortreg import layout
from cohortreg.config.strict import read_yaml
from cohortreg.cpus import usable_threads
from cohortreg.errors import InputError
from cohortreg.stages.experiments.plan import load_plan

ELSEWHERE = ("--executor", "-e", "--profile", "--workflow-profile")


def run_study(folder: Path, flags: Sequence[str], slurm: bool = False) -> int:
    """Returns Snakemake's exit status. Later flags win, so the user's override the ones here."""
    config = folder / layout.CONFIG
    if not config.is_file():
        raise InputError(f"{config}: no such file; start the study with cohortreg init")
    values = read_yaml(config)
    if not flags:  # flags may mend the config, and the Snakefile checks it in any case
        with contextlib.chdir(folder):
            load_plan(values, str(config))
    workflow = layout.bundle() / "workflow"
    where = ["--profile", str(workflow / "profiles" / "slurm")] if slurm else []
    # On a cluster, --cores would cap the cores of all jobs together at this machine's.
    if not slurm and not any(flag.split("=")[0] in ELSEWHERE for flag in flags):
        where = ["--cores", str(usable_threads())]
    command = [
        *(sys.executable, "-P", "-m", "snakemake"),
        *("--snakefile", str(workflow / "Snakefile")),
        *("--directory", str(folder.absolute())),
        *where,
        # Snakemake's own lock outlives a killed run and blocks the next; the one below does not.
        "--nolock",
        *(flags or ("--quiet", "rules", "host", "reason")),
    ]
    (folder / ".snakemake").mkdir(exist_ok=True)
    with (folder / ".snakemake" / "cohortreg.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{folder}: another run is working here; wait for it") from None
        except OSError:  # some cluster file systems have no such locks
            command.remove("--nolock")
        return subprocess.run(command, pass_fds=[lock.fileno()], check=False).returncode
