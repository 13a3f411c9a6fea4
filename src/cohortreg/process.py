"""Set up and end a process that runs only cohortreg. A library caller's process is left alone."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)


def limit_threads(count: int) -> None:
    """Libraries size their pools as they are imported, so this must come first."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(count)))


@contextmanager
def tuned() -> Iterator[None]:
    """Settings that cut the time spent outside the work itself."""
    # Huge pages spare torch most of the page faults of each new volume.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # Idle threads spin this long. At OpenMP's default, they starve the work on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # Importing torch makes a million lasting objects, which the collector would scan many times.
    gc.set_threshold(500_000)
    try:
        yield
    finally:
        gc.freeze()
