import functools
import re
import runpy
import shlex
import sys

LAUNCHER = BUNDLE / "scripts" / "stage.py"
runpy.run_path(str(LAUNCHER))["load_package"]()

from cohortreg.cpus import usable_threads
from cohortreg.errors import InputError
from cohortreg.stages.experiments.plan import SCORE_REVISION, load_plan

try:
    plan = load_plan(config)
except InputError as error:
    raise WorkflowError(str(error)) from None

# Rules call `stage`. Paths in their own text would rerun them all after a reinstall.
deployed = workflow.deployment_settings.deployment_method
launch = shlex.join(["python" if deployed else sys.executable, "-P", str(LAUNCHER)])
shell.prefix('set -euo pipefail; stage() {{ {launch} "$@"; }}; ')

# More threads than CPUs only wait for each other, whatever --cores says.
if workflow.local_exec:
    workflow.register_resource("local_cpus", usable_threads())

# Training that runs out of time goes on from its checkpoint when it is tried again.
LONG_MINUTES, TRAINING_MEGABYTES = 480, 8000


def cpus(wildcards, threads):
    return usable_threads(threads)


@functools.cache
def needs(method, subject):
    from cohortreg.stages.resources import estimate

    return estimate(plan, method, subject)


def megabytes(wildcards, attempt):
    return needs(wildcards.method, wildcards.subject).megabytes * 2 ** (attempt - 1)


def minutes(wildcards, attempt):
    return needs(wildcards.method, wildcards.subject).minutes * 2 ** (attempt - 1)


def gpu_for(device):
    return 1 if device.startswith("cuda") else None


def results(pattern):
    return [pattern.format(method=method, subject=subject) for method, subject in plan.runnable]


def conclude(failed):
    from cohortreg.stages import summarise

    summarise.conclude(plan, failed)
