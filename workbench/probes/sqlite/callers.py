"""Whose code ran a statement: the innermost line that is the user's own, and not a library's."""

import sys
import sysconfig
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

_PLUMBING = ("sqlalchemy.", "contextlib", "pandas.", "workbench.probes.")
_STANDARD, _SCRIPTS = sysconfig.get_path("stdlib"), sysconfig.get_path("scripts")
_AWAIT_POLLS, _POLL_SECONDS = 50, 0.001


def is_plumbing(frame: FrameType) -> bool:
    names = frame.f_globals
    return bool(names.get("__tracebackhide__") or _module(frame).startswith(_PLUMBING))


def is_pool_upkeep() -> bool:
    """Whether SQLAlchemy is setting up or testing a connection, which is no part of a query."""
    return any(
        _module(frame).startswith("sqlalchemy.pool.")
        or (_module(frame).startswith("sqlalchemy.") and "isolation" in frame.f_code.co_name)
        for frame in _stack()
    )


def caller() -> str:
    """A library's thread may have no line of the user's. Then it is the library's own."""
    frames = [frame for frame in _stack() if not is_plumbing(frame)]
    frame = (
        next(filter(_is_users, frames), None)
        or next(filter(_is_users, _awaiting(frames)), None)
        or next((each for each in frames if not _is_standard(each)), None)
    )
    return f"{_module(frame)}.{frame.f_code.co_name}:{frame.f_lineno}" if frame else ""


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _is_standard(frame: FrameType) -> bool:
    file = str(frame.f_globals.get("__file__"))
    return "-packages" not in file and (file.startswith(_STANDARD) or "importlib" in _module(frame))


def _is_users(frame: FrameType) -> bool:
    file = str(frame.f_globals.get("__file__"))
    is_installed = "site-packages" in file or "dist-packages" in file or file.startswith(_SCRIPTS)
    is_library = is_installed and not _module(frame).startswith("workbench.")
    return not (is_library or _is_standard(frame) or is_plumbing(frame))


def _awaiting(frames: list[FrameType]) -> Iterator[FrameType]:
    """The coroutines that wait for this thread's work, innermost first."""
    if (asyncio := sys.modules.get("asyncio")) is None:
        return
    held = [value for frame in frames for value in frame.f_locals.values()]
    if future := next((each for each in held if type(each) is asyncio.Future), None):
        tasks = _tasks_awaiting(asyncio, future)
    else:  # an executor's work names no future, so only a loop's only task is certain
        loops = [each for each in held if issubclass(type(each), asyncio.AbstractEventLoop)]
        tasks = list(asyncio.all_tasks(loops[0])) if loops else []
    chain, step = [], tasks[0].get_coro() if len(tasks) == 1 else None
    while (frame := getattr(step, "cr_frame", None)) is not None:
        chain.append(frame)
        step = getattr(step, "cr_await", None)
    yield from reversed(chain)


def _tasks_awaiting(asyncio: Any, future: Any) -> list[Any]:
    for _ in range(_AWAIT_POLLS):  # a task hands its work over just before it starts to wait
        every = asyncio.all_tasks(future.get_loop())
        if tasks := [task for task in every if getattr(task, "_fut_waiter", None) is future]:
            return tasks
        time.sleep(_POLL_SECONDS)
    return []
