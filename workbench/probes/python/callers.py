"""Whose code ran a statement: the innermost lines that are the user's own, and not a library's."""

import os
import sys
import sysconfig
from collections.abc import Iterator
from time import sleep
from types import CodeType, FrameType
from typing import Any, Literal

Owner = Literal["user", "library", "standard", "plumbing"]

_PLUMBING = ("sqlalchemy.", "contextlib", "pandas.", "workbench.probes.", "workbench.sqlite.")
STANDARD, _SCRIPTS = sysconfig.get_path("stdlib"), sysconfig.get_path("scripts")
_AWAIT_POLLS, _POLL_SECONDS = 50, 0.001
_MOST_LINES, _DEEPEST = 50_000, 4
_OURS = __file__.removesuffix("probes/python/callers.py".replace("/", os.sep))
_IS_A_FUNCTION = 1  # `inspect.CO_OPTIMIZED`, which is slow to import

_owners: dict[object, Owner] = {}  # by file
_lines: dict[tuple[int, int], tuple[CodeType, str]] = {}  # the code is kept so that its `id` is


def caller(*, is_patient: bool = False) -> str:
    """A library's thread may have no line of the user's. Then it is the line of the coroutine that
    waits for it, or else the library's own. Finding that coroutine may take patience.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if (_owners.get(frame.f_globals.get("__file__")) or _owner(frame)) == "user":
            return _line(frame).partition("\t")[0]
        frame = frame.f_back
    return _of_another_thread(is_patient).partition("\t")[0]


def _of_another_thread(is_patient: bool) -> str:
    frames = [each for each in _stack() if not is_plumbing(each)]
    waiting = _awaiting(frames, _AWAIT_POLLS if is_patient else 1)
    frame = next((each for each in waiting if _owner(each) == "user"), None)
    frame = frame or next((each for each in frames if _owner(each) == "library"), None)
    return _line(frame) if frame else ""


def stack(*, is_patient: bool = False) -> str:
    """The caller and the few lines of the user's that led to it. Each is a line of this text, with
    its file after a tab.
    """
    frame: FrameType | None = sys._getframe(1)
    lines: list[str] = []
    while frame is not None and len(lines) < _DEEPEST:
        if (_owners.get(frame.f_globals.get("__file__")) or _owner(frame)) == "user":
            lines.append(_line(frame))
        frame = frame.f_back
    return "\n".join(lines) or _of_another_thread(is_patient)


def owner_of_file(path: str) -> Owner:
    if path.startswith((f"{_OURS}probes", f"{_OURS}sqlite", f"{_OURS}guard.py")):
        return "plumbing"
    if "site-packages" in path or "dist-packages" in path or path.startswith(_SCRIPTS):
        return "library"
    return "standard" if path.startswith(STANDARD) else "user"


def is_plumbing(frame: FrameType) -> bool:
    return _owner(frame) == "plumbing"


def is_upkeep() -> bool:
    """Whether SQLAlchemy is setting up or testing a connection, or Django is quoting values for its
    debug log. Neither is any part of a query.
    """
    return any(
        _module(frame).startswith("sqlalchemy.pool.")
        or (_module(frame).startswith("sqlalchemy.") and "isolation" in frame.f_code.co_name)
        or frame.f_code.co_name == "_quote_params_for_last_executed_query"
        for frame in _stack()
    )


def is_coverages() -> bool:
    """coverage.py keeps its data in SQLite."""
    nearest = next((frame for frame in _stack() if not is_plumbing(frame)), None)
    return nearest is not None and _module(nearest).startswith("coverage.sql")


def is_the_programs(error: BaseException) -> bool:
    """The probe calls none of its code, so a frame of the program's is a signal's handler."""
    step = error.__traceback__
    while step and _owner(step.tb_frame) in ("plumbing", "standard"):
        step = step.tb_next
    return step is not None and not isinstance(error, MemoryError | RecursionError)


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _line(frame: FrameType) -> str:
    code = frame.f_code
    if (found := _lines.get(key := (id(code), frame.f_lasti))) is None:
        if len(_lines) >= _MOST_LINES:
            _lines.clear()
        name = f"{_module(frame)}.{code.co_name}:{frame.f_lineno}"
        found = _lines[key] = code, f"{name}\t{code.co_filename}"
    return found[1]


def _owner(frame: FrameType) -> Owner:
    file, module = frame.f_globals.get("__file__"), _module(frame)
    path = str(file)
    owner = owner_of_file(path)
    if frame.f_globals.get("__tracebackhide__") or module.startswith(_PLUMBING):
        owner = "plumbing"
    elif module.startswith("workbench."):
        owner = "user"
    elif owner == "user" and "importlib" in module:
        owner = "standard"
    if file is not None:
        _owners[file] = owner
    return owner


def _awaiting(frames: list[FrameType], polls: int) -> Iterator[FrameType]:
    """The coroutines that wait for this thread's work, innermost first."""
    asyncio = sys.modules.get("asyncio")
    is_a_worker = bool(frames) and _module(frames[-1]) == "threading"
    if not (asyncio and is_a_worker) or any(_module(f).startswith("asyncio.") for f in frames):
        return
    # Only a thread's outermost frames hold its work, and reading a frame's variables is slow.
    held = [value for frame in frames[-6:] for value in _variables(frame)]
    if future := next((each for each in held if type(each) is asyncio.Future), None):
        tasks = _tasks_awaiting(asyncio, future, polls)
    else:  # an executor's work names no future, so only a loop's only task is certain
        loops = [each for each in held if issubclass(type(each), asyncio.AbstractEventLoop)]
        tasks = list(asyncio.all_tasks(loops[0])) if loops else []
    chain, step = [], tasks[0].get_coro() if len(tasks) == 1 else None
    while (frame := getattr(step, "cr_frame", None)) is not None:
        chain.append(frame)
        step = getattr(step, "cr_await", None)
    yield from reversed(chain)


def _variables(frame: FrameType) -> list[Any]:
    values = list((variables := frame.f_locals).values())
    # Before Python 3.13 the frame keeps this copy, which would keep a cursor and its lock alive.
    if type(variables) is dict and frame.f_code.co_flags & _IS_A_FUNCTION:
        variables.clear()
    return values


def _tasks_awaiting(asyncio: Any, future: Any, polls: int) -> list[Any]:
    for _ in range(polls):  # a task hands its work over just before it starts to wait
        if future._callbacks:
            break
        sleep(_POLL_SECONDS)
    owners = (getattr(callback, "__self__", None) for callback, _ in future._callbacks or ())
    return [each for each in owners if issubclass(type(each), asyncio.Task)]
