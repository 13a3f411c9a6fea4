"""How long work reports its progress, without knowing who listens."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the name of a task, the steps done and the steps in all."""


def silent(task: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


def logged(task: str, done: int, total: int) -> None:
    """The `Progress` for a log: a line for each hundredth of the work."""
    if 100 * done // total > 100 * (done - 1) // total:
        print(f"{task}: {done} of {total}", flush=True)
