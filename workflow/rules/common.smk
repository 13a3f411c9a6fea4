import functools
import runpy
import shlex
import sys

LAUNCHER = BUNDLE / "scripts" / "stage.py"
runpy.run_path(str(LAUNCHER))["load_package"]()

from cohortreg.cpus import usable_threads
from cohortreg.errors import InputError
from cohortreg.stages.plan import Plan

try:
    plan = Plan.load(config)
except InputError as error:
    raise WorkflowError(str(error)) from None

# Rules call `stage`. Paths in their own text would rerun them all after a reinstall.
deployed = workflow.deployment_settings.deployment_method
launch = shlex.join(["python" if deployed else sys.executable, "-P", str(LAUNCHER)])
shell.prefix('set -euo pipefail; stage() {{ {launch} "$@"; }}; ')

# More threads than CPUs only wait for each other, whatever --cores says.
if workflow.local_exec:
    workflow.register_resource("local_cpus", usable_threads())


wildcard_constraints:
    method="|".join(plan.methods),
    subject="[A-Za-z0-9._-]+",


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


def gpus(wildcards):
    return 1 if plan.device(wildcards.method).startswith("cuda") else None


def results(pattern):
    return expand(pattern, method=plan.methods, subject=plan.runnable)


def conclude(failed):
    from cohortreg.stages import summarise

    summarise.conclude(plan, failed)
