import functools
import os
import re
import runpy
import shlex
import sys

LAUNCHER = BUNDLE / "scripts" / "stage.py"
runpy.run_path(str(LAUNCHER))["load_package"]()

from snakemake.settings.types import DeploymentMethod

import cohortreg
from cohortreg.config.runs import Workflow
from cohortreg.cpus import usable_threads
from cohortreg.errors import InputError
from cohortreg.stages.containers import apptainer_variables
from cohortreg.stages.experiments.plan import load_plan
from cohortreg.stages.plan import REVISIONS, device_for, on_gpu, threads_for

deployed = workflow.deployment_settings.deployment_method
CPU_ENVIRONMENT = str(BUNDLE / "envs" / "cpu.yaml")

try:
    plan = load_plan(config)
    settings = Workflow(**{key: config[key] for key in Workflow.model_fields if key in config})
    if DeploymentMethod.APPTAINER in deployed:
        mounted = [BUNDLE, Path(cohortreg.__file__), *plan.files()]
        os.environ.update(apptainer_variables(settings, mounted))
except InputError as error:
    raise WorkflowError(str(error)) from None

# Rules call `stage`. Paths in their own text would rerun them all after a reinstall.
launch = shlex.join(["python" if deployed else sys.executable, "-P", str(LAUNCHER)])
shell.prefix('set -euo pipefail; stage() {{ {launch} "$@"; }}; ')

# More threads than CPUs only wait for each other, whatever --cores says.
if workflow.local_exec:
    workflow.register_resource("local_cpus", usable_threads())


container: settings.container


def cpus(wildcards, threads):
    return usable_threads(threads)


def megabytes(needs):
    return lambda wildcards, attempt: needs(wildcards).doubled(attempt)[0]


def minutes(needs):
    return lambda wildcards, attempt: needs(wildcards).doubled(attempt)[1]


def uses_gpu(method):
    return on_gpu(device_for(method, settings.device))


def gpus(method_of):
    return lambda wildcards: 1 if uses_gpu(method_of(wildcards)) else None


def environment(method_of):
    def file(wildcards):
        method = method_of(wildcards)
        name = "ants" if method == "syn" else "cuda" if uses_gpu(method) else "cpu"
        return str(BUNDLE / "envs" / f"{name}.yaml")

    return file


def image(method_of):
    return lambda w: settings.cuda_container if uses_gpu(method_of(w)) else settings.container
