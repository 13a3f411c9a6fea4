"""What the command shows while it works."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cohortreg.progress import Progress, silent


def tell(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar for each task on a terminal; nothing in a log."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import console, progress

    columns = "{task.description}", progress.BarColumn(), progress.TimeElapsedColumn()
    with progress.Progress(
        *columns, console=console.Console(stderr=True), redirect_stdout=False
    ) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def show(task: str, done: int, total: int) -> None:
            if task not in tasks:
                tasks[task] = bars.add_task(task, total=total)
            bars.update(tasks[task], completed=done, total=total)

        yield show
