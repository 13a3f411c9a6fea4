"""How many threads are worth running."""

import os


def usable_threads(wanted: int | None = None) -> int:
    """At most the CPUs that this process may use; more threads would only wait for each other."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(wanted or cpus, cpus)
