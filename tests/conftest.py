import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# Test processes run side by side, and threads that outnumber the CPUs only wait for each other.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"):
    os.environ[variable] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public images."""
    if not (folder := os.environ.get("COHORTREG_TEST_DATA")):
        pytest.skip("COHORTREG_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def register():
    """`cohortreg.register` on one thread."""
    import cohortreg

    return lambda *args, **options: cohortreg.register(*args, **{"threads": 1} | options)


@pytest.fixture(scope="session")
def command():
    """Run the command as a process of its own."""

    def run(*arguments, **options):
        line = [sys.executable, "-m", "cohortreg", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, check=False, **options)

    return run
