"""Write the conda environments: pyproject.toml's dependencies, at constraints.txt's versions."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Only the process that starts the workflow imports these.
HOST_ONLY = ("rich", "snakemake", "snakemake-executor-plugin-slurm", "typer")
CONDA_NAMES = {"isal": "python-isal", "matplotlib": "matplotlib-base", "torch": "pytorch"}
# How each environment departs from those versions, for which `{}` stands; None leaves one out.
FLAVOURS = {
    "cpu": {"python": "3.12", "torch": "{}=cpu*", "antspyx": None},
    "ants": {"python": "3.12", "torch": "{}=cpu*"},
    # The newest set with CUDA that was seen to resolve.
    "cuda": {
        "python": "3.13",
        "torch": "2.10.0=cuda*",
        "pydantic": "2.13.4",
        "simpleitk": "2.5.3",
        "antspyx": None,
    },
}


def environment(flavour: str) -> str:
    pattern = r"^([\w-]+)==(\S+)(?: +# conda-forge: (\S+))?"
    found = re.findall(pattern, (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    pins = {name.lower(): conda or pip for name, pip, conda in found}
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lines = ["# Written by `make envs`, from pyproject.toml and constraints.txt."]
    lines += ["channels:", "  - conda-forge", "dependencies:"]
    for name in ["python", *(re.split(r"[<>=\[]", requirement)[0] for requirement in required)]:
        if name not in HOST_ONLY and (version := (pins | FLAVOURS[flavour])[name]):
            lines.append(f"  - {CONDA_NAMES.get(name, name)}={version.format(pins.get(name))}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for flavour in FLAVOURS:
        (ROOT / "envs" / f"{flavour}.yaml").write_text(environment(flavour))
