"""The errors that a user is meant to read."""

from collections.abc import Iterable


class InputError(Exception):
    """Bad usage or bad input. The message names the file, the place and the cause, not content."""


class PointFailed(Exception):
    """What was measured went wrong. The message says how, and is safe to keep in results."""


def unknown(what: str, name: object, choices: Iterable[object]) -> InputError:
    return InputError(f"unknown {what} {name!r}; choose from: {', '.join(map(str, choices))}")
