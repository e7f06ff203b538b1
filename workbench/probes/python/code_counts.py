"""Counts the calls of a program's functions, and notes which lines of some files ran."""

import _thread
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from importlib import import_module
from os.path import realpath, sep
from types import CodeType, FrameType
from typing import Any, NamedTuple

from workbench.probes.python.callers import STANDARD, Owner, owner_of_file
from workbench.probes.python.cpython import Method, Patches, leave_traceback, seen_through

CALLS, DEPENDENCY_CALLS, LINES = "calls", "dependency_calls", "lines"
CODE_METRICS = (CALLS, DEPENDENCY_CALLS)
# These compute, and wait for nothing. The rest of the standard library runs as the clock has it.
_COUNTED_STANDARD = tuple(
    f"{STANDARD}{sep}{name}"
    for name in """copy. json/ dataclasses. statistics. fractions. difflib. textwrap. _strptime.
    urllib/parse. ipaddress. uuid. csv. tomllib/ xml/ html/ pprint.""".replace("/", sep).split()
)
_FREE_TOOLS = (4, 3)  # the others are reserved for debuggers, coverage and profilers


class Calls(NamedTuple):
    own: dict[str, int]  # by `file:line`, where the function begins
    dependencies: dict[str, int]  # by file


class CodeCounter(ABC):
    """A generator counts each time that it is resumed. Most of the standard library is not."""

    def __init__(self, files: Collection[str] | None) -> None:
        """`files` are those whose lines are wanted, by their real paths."""
        self.lines: dict[str, set[int]] = {file: set() for file in files or ()}
        self.unseen: dict[str, str] = {}
        self._wants_lines = files is not None
        self._files: dict[str, tuple[Owner, str]] = {}

    @abstractmethod
    def start(self, patches: Patches) -> None: ...

    @abstractmethod
    def _counted(self) -> Iterable[tuple[CodeType, int]]: ...

    def take(self) -> Calls:
        """Those since the last time."""
        found = Calls({}, {})
        for code, count in self._counted():
            owner, file = self._about(code)
            if owner == "user":
                place = f"{file}:{code.co_firstlineno}"
                found.own[place] = found.own.get(place, 0) + count
            elif owner == "library":
                found.dependencies[file] = found.dependencies.get(file, 0) + count
        return found

    def take_lines(self) -> dict[str, list[int]]:
        """Likewise."""
        found = {file: sorted(each.copy()) for file, each in self.lines.items() if each}
        for file, taken in found.items():
            self.lines[file].difference_update(taken)
        return found

    def _about(self, code: CodeType) -> tuple[Owner, str]:
        name = code.co_filename
        if (known := self._files.get(name)) is None:
            owner = "standard" if name.startswith("<") else owner_of_file(name)
            if name.startswith(_COUNTED_STANDARD):
                owner = "library"
            known = self._files[name] = owner, realpath(name) if owner == "user" else name
        return known


class _Monitored(CodeCounter):
    """From Python 3.12, where each tool has hooks of its own."""

    def start(self, patches: Patches) -> None:
        monitoring: Any = vars(sys)["monitoring"]
        self._counts: dict[int, int] = {}
        self._codes: dict[int, CodeType] = {}  # kept, so that their ids are
        tool = next((each for each in _FREE_TOOLS if monitoring.get_tool(each) is None), None)
        if tool is None:
            self.unseen = dict.fromkeys((*CODE_METRICS, LINES), "other tools have all the hooks")
            return
        counts, codes, events = self._counts, self._codes, monitoring.events

        @seen_through
        def on_call(code: CodeType, _offset: int) -> object:
            key = id(code)
            if key in counts:
                counts[key] += 1
                return None
            if key not in codes:
                owner, file = self._about(code)
                if owner not in ("user", "library"):
                    return monitoring.DISABLE
                codes[key] = code
                if file in self.lines:
                    monitoring.set_local_events(tool, code, events.LINE)
            counts[key] = 1
            return None

        @seen_through
        def on_line(code: CodeType, line: int) -> None:
            self.lines[self._files[code.co_filename][1]].add(line)

        monitoring.use_tool_id(tool, "workbench")
        patches.callback(monitoring.free_tool_id, tool)
        hooks = {events.PY_START: on_call, events.PY_RESUME: on_call, events.LINE: on_line}
        for event, hook in hooks.items():
            monitoring.register_callback(tool, event, hook)
            patches.callback(monitoring.register_callback, tool, event, None)
        monitoring.set_events(tool, events.PY_START | events.PY_RESUME)
        patches.callback(monitoring.set_events, tool, 0)

    def _counted(self) -> Iterable[tuple[CodeType, int]]:
        return [(self._codes[key], self._counts.pop(key, 0)) for key in list(self._counts)]


class _Profiled(CodeCounter):
    """In Python 3.11 a thread has one hook for a profiler, and one for coverage or a debugger."""

    def start(self, patches: Patches) -> None:
        self._profilers: dict[Any, int] = {}  # with its thread, until that ends
        self._tracers: dict[str, Callable[..., Any] | None] = {}  # by file
        self._tracer = self._new_tracer()
        patches.callback(self._release, self._hook_this_thread())
        patches.wrap(_thread, "start_new_thread", self._hooking)
        if "threading" in sys.modules:
            patches.wrap(sys.modules["threading"], "_start_new_thread", self._hooking)

    def _hook_this_thread(self) -> Any:
        profiler = import_module("_lsprof").Profiler()
        self._profilers[profiler] = _thread.get_ident()
        if self._wants_lines and sys.gettrace() is None:
            sys.settrace(self._tracer)
        if sys.getprofile() is None:
            profiler.enable(subcalls=False, builtins=False)
        return profiler

    def _release(self, profiler: Any) -> None:
        self._check_hooks()
        if id(sys.getprofile()) == id(profiler):
            profiler.disable()
        if sys.gettrace() is self._tracer:
            sys.settrace(None)
        self._profilers[profiler] = 0

    def _hooking(self, original: Method) -> Method:
        @seen_through
        def run(function: Method, given: Any, named: Any = None) -> None:
            profiler = self._hook_this_thread()
            try:
                function(*given, **(named or {}))
            except BaseException as error:
                leave_traceback(error)
                raise
            finally:
                self._release(profiler)

        return seen_through(lambda *given: original(run, given))

    def _new_tracer(self) -> Callable[..., Any]:
        tracers = self._tracers

        def noting(lines: set[int]) -> Callable[..., Any]:
            @seen_through
            def on_line(frame: FrameType, event: str, _: object) -> Any:
                if event == "line":
                    lines.add(frame.f_lineno)
                return on_line

            return on_line

        @seen_through
        def on_call(frame: FrameType, _event: str, _: object) -> Any:
            try:
                return tracers[frame.f_code.co_filename]
            except KeyError:
                lines = self.lines.get(self._about(frame.f_code)[1])
                tracer = None if lines is None else noting(lines)
                return tracers.setdefault(frame.f_code.co_filename, tracer)

        return on_call

    def _check_hooks(self) -> None:
        if _thread.get_ident() not in self._profilers.values():
            return
        if sys.getprofile() not in self._profilers:
            self.unseen |= dict.fromkeys(CODE_METRICS, "a profiler took Python 3.11's one hook")
        if self._wants_lines and sys.gettrace() is not self._tracer:
            self.unseen[LINES] = "coverage or a debugger took Python 3.11's one hook for lines"

    def _counted(self) -> Iterable[tuple[CodeType, int]]:
        self._check_hooks()
        found = []
        for profiler, thread in list(self._profilers.items()):
            found += profiler.getstats()
            profiler.clear()
            if not thread:
                with suppress(KeyError):
                    del self._profilers[profiler]
        return [(each.code, each.callcount) for each in found]


def code_counter(files: Collection[str] | None = None) -> CodeCounter:
    return _Monitored(files) if hasattr(sys, "monitoring") else _Profiled(files)
