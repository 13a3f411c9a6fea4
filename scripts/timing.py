"""What the timing scripts share."""

import subprocess
import sys
import time
from collections.abc import Callable


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def python(*arguments: object) -> None:
    """In a process of its own."""
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def command(*arguments: object) -> None:
    python("-m", "cohortreg", *arguments)


def row(title: str, *cells: float | str) -> None:
    texts = (cell if isinstance(cell, str) else f"{cell:.2f}" for cell in cells)
    print(f"{title:28}", *(f"{text:>10}" for text in texts), flush=True)
