"""Watches a whole program that knows nothing of the workbench, from its start to its exit."""

import atexit
import os
import sqlite3
import sys
from collections.abc import Callable
from functools import partial
from json import loads
from pathlib import Path
from typing import Any, TypedDict

from workbench.probes.python import children, portable_log
from workbench.probes.python.call_log import VERSIONS, CallLog, ConnectionLog
from workbench.probes.python.code_counts import CODE_METRICS, code_counter
from workbench.probes.python.collector import METRICS
from workbench.probes.python.counts_file import INTACT, CountsFile
from workbench.probes.python.cpython import Method, Patches, leave_traceback, seen_through
from workbench.probes.python.current_test import CurrentTest, Test
from workbench.probes.python.installation import has_counters, keep_call_log, refresh, watching
from workbench.probes.python.intervals import Intervals
from workbench.probes.python.native import NativeWatch

NODE_PROBE = Path(__file__).parents[1] / "node"
OPTIONS = "options.json"  # in the folder of counts


class Options(TypedDict):
    calls: bool
    by_test: bool
    lines: list[str] | None  # the files whose lines are wanted
    databases: str  # a pattern for the files that count
    moved: list[str]  # the folder that an editable install points to, and the one to use instead


def node_preloading(script: Path) -> str:
    """For `NODE_OPTIONS`, which has its own quoting."""
    return '--require "{}"'.format(str(script).replace("\\", "\\\\").replace('"', '\\"'))


def variables(counts: Path, call_log: Path, *, keeps: bool) -> dict[str, str]:
    """What puts the probes into every Python and Node process."""
    startup = str(Path(__file__).parents[1] / "startup")
    return {
        "PYTHONPATH": startup,
        "NODE_OPTIONS": node_preloading(NODE_PROBE / "preload.cjs"),
        "WORKBENCH_STARTUP": startup,
        "WORKBENCH_COUNTS": str(counts),
        "WORKBENCH_CALL_LOG": str(call_log),
        "WORKBENCH_KEEP": str(call_log) if keeps else "",
    }


def start() -> None:
    folder, call_log = (Path(os.environ[f"WORKBENCH_{name}"]) for name in ("COUNTS", "CALL_LOG"))
    keeps = bool(os.environ.get("WORKBENCH_KEEP"))
    options: Options = loads((folder / OPTIONS).read_bytes())
    counts, probe = CountsFile(folder, call_log / INTACT, options["databases"]), Patches()
    counts.environment = VERSIONS
    probe.enter_context(watching(counts, ()))
    if keeps:
        _start_call_log(CallLog(call_log, partial(_tell_of_fault, counts)), probe)
    ours = variables(folder, call_log, keeps=keeps)
    counted = (*METRICS, *CODE_METRICS) if options["calls"] else METRICS
    children.on_every_start(children.following(ours, partial(counts.miss, counted)), probe)
    _restore_environment()
    atexit.register(probe.close)  # registered first, and so run last
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=counts.start_afresh)
    if options["calls"] or options["by_test"]:
        counter = code_counter(options["lines"]) if options["calls"] else None
        Intervals(folder, counts, counter, by_test=options["by_test"]).start(probe)


def moved_path(path: list[str]) -> list[str]:
    """`sys.path` for one side of a comparison, which must import its own copy of the project."""
    options: Options = loads(Path(os.environ["WORKBENCH_COUNTS"], OPTIONS).read_bytes())

    def moved(entry: str) -> str:
        old, new = options["moved"]
        real = Path(entry).resolve()
        if not (entry and real.is_relative_to(old)) or real.is_relative_to(sys.prefix):
            return entry
        there = Path(new, real.relative_to(old))
        return str(there) if there.exists() or there.with_suffix(".py").exists() else entry

    if not options["moved"]:
        return path
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools maps each package to its folder
            mapping = getattr(module, "MAPPING", {})
            mapping.update({package: moved(folder) for package, folder in mapping.items()})
    return list(map(moved, path))


def _restore_environment() -> None:
    """A child that was given an environment of its own is to find just that."""
    for name, value in loads(os.environ.pop(children.ORIGINALS, "{}")).items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _tell_of_fault(counts: CountsFile, fault: Exception) -> None:
    code = getattr(fault, "strerror", None) or getattr(fault, "sqlite_errorname", None)
    counts.note("call_log_fault", code or type(fault).__name__)


def _start_call_log(call_log: CallLog, patches: Patches) -> None:
    if not has_counters():
        portable_log.install(call_log, patches)
    keep_call_log(call_log)
    _note_phases(call_log, patches)
    connection, replaced = sqlite3.Connection, ConnectionLog.replaced
    patches.wrap(connection, "create_function", _noting_answers)
    patches.wrap(connection, "backup", _afterwards(replaced, of_target=True))
    patches.wrap(connection, "blobopen", _afterwards(lambda call_log: call_log.gap("blob I/O")))
    if hasattr(connection, "deserialize"):
        patches.wrap(connection, "deserialize", _afterwards(replaced))


def _note_phases(call_log: CallLog, patches: Patches) -> None:
    def note(_ended: Test) -> None:
        is_setup = not (current.test and current.test[1])
        call_log.write({"op": "phase", "pid": os.getpid(), "setup": is_setup})

    (current := CurrentTest(note)).follow(patches)
    if current.test:  # which started this process
        note(None)


def _log_of(connection: sqlite3.Connection) -> ConnectionLog | None:
    watch = refresh(connection)
    return watch.call_log if isinstance(watch, NativeWatch | portable_log.LoggingWatch) else None


def _noting_answers(original: Method) -> Method:
    @seen_through
    def create_function(connection: sqlite3.Connection, /, *given: Any, **named: Any) -> Any:
        name = given[0] if given else named.get("name")
        compute = given[2] if len(given) > 2 else named.get("func")
        if callable(compute) and type(name) is str and (call_log := _log_of(connection)):
            is_deterministic = named.get("deterministic") in (True, 1)
            noted = call_log.noting(name, compute, is_deterministic=is_deterministic)
            if len(given) > 2:
                given = *given[:2], noted, *given[3:]
            else:
                named["func"] = noted
        try:
            return original(connection, *given, **named)
        except BaseException as error:
            leave_traceback(error)
            raise

    return create_function


def _afterwards(
    tell: Callable[[ConnectionLog], None], *, of_target: bool = False
) -> Callable[[Method], Method]:
    """For the methods that write without a statement."""

    def wrapper_of(original: Method) -> Method:
        @seen_through
        def method(connection: sqlite3.Connection, /, *given: Any, **named: Any) -> Any:
            try:
                result = original(connection, *given, **named)
            except BaseException as error:
                leave_traceback(error)
                raise
            written = (given[0] if given else named["target"]) if of_target else connection
            if not named.get("readonly") and (call_log := _log_of(written)):
                tell(call_log)
            return result

        return method

    return wrapper_of
