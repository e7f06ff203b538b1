"""Whose code ran a statement: the innermost frame that is not plumbing."""

import sys
from types import FrameType

_LIBRARIES = ("sqlalchemy.", "contextlib", "pandas.", "workbench.probes.")


def is_plumbing(frame: FrameType) -> bool:
    names = frame.f_globals
    return bool(names.get("__tracebackhide__") or names.get("__name__", "").startswith(_LIBRARIES))


def caller() -> str:
    frame: FrameType | None = sys._getframe()
    while frame is not None and is_plumbing(frame):
        frame = frame.f_back
    if frame is None:
        return ""
    return f"{frame.f_globals.get('__name__', '')}.{frame.f_code.co_name}:{frame.f_lineno}"
