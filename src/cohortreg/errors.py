"""Errors that a user can fix."""

import re


class InputError(Exception):
    """Bad input. The message names the file or setting, the cause and the fix."""


def raise_together(problems: list[str]) -> None:
    """Report every problem at once, one a line, so that one round of edits fixes them all."""
    if problems:
        raise InputError("\n".join(problems))


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def explain(error: BaseException) -> str | None:
    """What to tell a user about an error that is not a bug; None if it is one."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        where, cause = error.filename or "the output", error.strerror or first_line(error)
        return f"{where}: {cause}; check the path, its permissions and the free space"
    # torch raises a plain RuntimeError.
    if isinstance(error, MemoryError) or re.search("(allocate|out of) memory", str(error)):
        return "out of memory; allow the job more, or crop the scans"
    return None
