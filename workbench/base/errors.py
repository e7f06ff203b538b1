"""The errors that a user is meant to read."""

import errno
import os
from collections.abc import Iterable
from pathlib import Path

_MISSING = os.strerror(errno.ENOENT)


class InputError(Exception):
    """Bad usage or bad input. The message names the file, the place and the cause, not content."""


class PointFailed(Exception):
    """What was measured went wrong. The message says how, and is safe to keep in results."""


def unknown(what: str, name: object, choices: Iterable[object]) -> InputError:
    return InputError(f"unknown {what} {name!r}; choose from: {', '.join(map(str, choices))}")


def with_folder(path: Path, cause: object) -> str:
    """Says where a missing file was looked for. A notebook runs in its own folder, unexpectedly."""
    text = str(cause)
    if path.is_absolute() or not text.startswith(_MISSING):
        return text
    try:
        return text.replace(_MISSING, f"{_MISSING} (looked for in {Path.cwd()})", 1)
    except OSError:  # the working directory itself is gone
        return text
