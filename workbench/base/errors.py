"""The errors that a user is meant to read."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from types import NoneType, UnionType
from typing import ParamSpec, SupportsIndex, TypeVar, get_args, get_origin

from workbench.base.text import printable

_MISSING = os.strerror(errno.ENOENT)
_NOT_IN_THE_SLIM_PACKAGE = frozenset(
    """aiohttp brotli IPython ipywidgets jupyterlab loky matplotlib memray numpy pandas
    sqlalchemy""".split()
)
_KINDS: dict[object, tuple[type, str]] = {  # by a type hint: what it lets in, and in words
    str: (str, "text"),
    Path: (os.PathLike, "a path"),
    os.PathLike: (os.PathLike, "a path"),
    int: (SupportsIndex, "a whole number"),
    Sequence: (Iterable, "a list"),
    Iterable: (Iterable, "a list"),
    Mapping: (Mapping, "a dict"),
    NoneType: (NoneType, "None"),
}
_P = ParamSpec("_P")
_T = TypeVar("_T")
_is_a_command = ContextVar("is_a_command", default=False)


class InputError(Exception):
    """Bad usage or bad input. The message names the file, the place and the cause, not content."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of our frames, none of which is at fault."""
        return [f"{type(self).__name__}: {printable(str(self))}"]


class NotInstalled(InputError, ImportError):
    """The slim package was asked for something that only the full one does."""


class WrongType(InputError, TypeError):
    """An argument of a Python call."""


class PointFailed(Exception):
    """What was measured went wrong. The message says how, and is safe to keep in results."""


@contextmanager
def running_a_command() -> Iterator[None]:
    token = _is_a_command.set(True)
    try:
        yield
    finally:
        _is_a_command.reset(token)


def option(flag: str, argument: str) -> str:
    """What the reader would type: the flag of a command, or the argument of a Python call."""
    return flag if _is_a_command.get() else argument


def unknown(what: str, name: object, choices: Iterable[object]) -> InputError:
    return InputError(f"unknown {what} {name!r}; choose from: {', '.join(map(str, choices))}")


@contextmanager
def needs_the_full_package(what: str = "this") -> Iterator[None]:
    """Turns the failure to import a dependency of the full package into advice."""
    try:
        yield
    except ImportError as error:
        # A project's own SQLAlchemy 1.4 is there, but lacks the names that we import.
        library = (error.name or "").partition(".")[0]
        if library not in _NOT_IN_THE_SLIM_PACKAGE:
            raise
        raise NotInstalled(
            f"{what} needs {'SQLAlchemy 2' if library == 'sqlalchemy' else library}, which comes "
            "with the full package, projection-workbench. In an environment of its own, "
            "`pip install` the workbench's checkout or Git URL, without packaging/slim"
        ) from None


def checked(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Refuses a path, text, list or whole number of the wrong type, by the argument's name."""

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        code = function.__code__
        names = code.co_varnames[: code.co_argcount]
        keywords = {
            *names[code.co_posonlyargcount :],
            *(function.__kwdefaults__ or ()),
        }
        given = {name: value for name, value in kwargs.items() if name in keywords}
        for name, value in (*zip(names, args, strict=False), *given.items()):
            hint = function.__annotations__.get(name)
            members = get_args(hint) if isinstance(hint, UnionType) else [hint]
            kinds = [_KINDS.get(get_origin(each) or each) for each in members]
            known = dict(each for each in kinds if each)
            if all(kinds) and not isinstance(value, tuple(known)):
                wanted = " or ".join(known.values())
                raise WrongType(f"{name} must be {wanted}, not {type(value).__name__}")
        return function(*args, **kwargs)

    return call


def with_folder(path: Path, cause: object) -> str:
    """Says where a missing file was looked for. A notebook runs in its own folder, unexpectedly."""
    text = str(cause)
    if path.is_absolute() or not text.startswith(_MISSING):
        return text
    try:
        return text.replace(_MISSING, f"{_MISSING} (looked for in {Path.cwd()})", 1)
    except OSError:  # the working directory itself is gone
        return text
