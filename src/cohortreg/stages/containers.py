"""What a container must be given: its folders, and perhaps the GPU."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from cohortreg.config.runs import Workflow
from cohortreg.errors import InputError
from cohortreg.stages.plan import on_gpu

# Below this depth lie the folders that the image has its own version of, such as /opt and /usr/lib.
SHALLOWEST = 2


def folders_to_mount(paths: Iterable[Path]) -> list[str]:
    """A few folders that hold all these files, and the targets of their links."""
    by_root = defaultdict(set)
    for path in paths:
        # A relative path such as ../scans is followed from the working folder, as it is spelled.
        for place in (Path(os.path.abspath(path)), path.resolve()):  # noqa: PTH100
            folder = place if place.is_dir() else place.parent
            by_root[folder.parts[: 1 + SHALLOWEST]].add(folder)
    folders = sorted(os.path.commonpath(folders) for folders in by_root.values())
    for name in folders:
        if {",", ":"} & set(name):
            raise InputError(f"{name}: Apptainer cannot mount a name with , or : in it; rename it")
    return folders


def apptainer_variables(settings: Workflow, paths: Iterable[Path]) -> dict[str, str]:
    """For the environment of Snakemake, which passes it on. The user's own mounts are kept."""
    for key in ["container", *["cuda_container"] * on_gpu(settings.device)]:
        if getattr(settings, key) is None:
            raise InputError(f"--sdm apptainer needs an image; set {key} in the config")
    mounts = [*os.environ.get("APPTAINER_BIND", "").split(","), *folders_to_mount(paths)]
    gpu = {"APPTAINER_NV": "1"} if on_gpu(settings.device) else {}
    return {"APPTAINER_BIND": ",".join(dict.fromkeys(filter(None, mounts))), **gpu}
