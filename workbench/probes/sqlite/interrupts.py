"""Ctrl-C often lands in a callback from C, which cannot raise it. This carries it back out."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import TypeVar

F = TypeVar("F", bound=Callable[..., object])

swallowed: dict[int, BaseException] = {}  # by thread
_callbacks: set[CodeType] = set()


def called_from_c(callback: F) -> F:
    _callbacks.add(callback.__code__)
    return callback


def raise_again() -> None:
    if error := swallowed.pop(threading.get_ident(), None):
        raise error


@contextmanager
def carried_out() -> Iterator[None]:
    # A `try` in the callback is not enough: Python checks for signals before its first line.
    def hook(unraisable: "sys.UnraisableHookArgs") -> None:
        error, trace = unraisable.exc_value, unraisable.exc_traceback
        if error is None or trace is None or trace.tb_frame.f_code not in _callbacks:
            earlier(unraisable)
        else:
            swallowed[threading.get_ident()] = error

    earlier, sys.unraisablehook = sys.unraisablehook, hook
    try:
        yield
    finally:
        if sys.unraisablehook is hook:
            sys.unraisablehook = earlier
    raise_again()
