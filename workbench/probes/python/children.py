"""The processes that a program starts: the probe goes into them, or says that it could not."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from json import dumps
from typing import Any

from workbench.probes.python.cpython import Method, Patches, leave_traceback, seen_through

Environment = Mapping[str, str]
# Hears a child's words and its environment, and may give it another.
Start = Callable[[list[str], Environment], Environment]

ORIGINALS = "WORKBENCH_ORIGINALS"  # what a child's variables were, for it to put them back
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_PYTHON = re.compile(r"(python|pypy)[\d.]*[tw]?(\.exe)?", re.IGNORECASE)
_IGNORES_OUR_PATH = re.compile(r"-[bBdiOPqRsuvx]*[IES]\w*")
_SETS_A_CARRIER = re.compile(r"(PYTHONPATH|NODE_OPTIONS)=(?!.*\$\{?\1)")
_NEXT_COMMAND = re.compile(r"[;&|()`\n]+")
_RUN_NO_SQL = frozenset(
    """git uname ldconfig true false echo printf printenv cat ls sleep date hostname whoami id
    mkdir rm cp mv touch chmod tar gzip file which""".split()
)


def on_every_start(start: Start, patches: Patches) -> None:
    """Every way that Python has to run another program goes through one of these."""

    def around(change: Callable[..., tuple[Any, ...]]) -> Callable[[Method], Method]:
        def wrapper_of(original: Method) -> Method:
            @seen_through
            def launch(*given: Any, **named: Any) -> Any:
                method = original
                with suppress(TypeError, ValueError, AttributeError):  # it will be refused
                    method, *rest = change(original, *given)
                    given = tuple(rest)
                try:
                    return method(*given, **named)
                except BaseException as error:
                    leave_traceback(error)
                    raise

            return launch

        return wrapper_of

    def changed(words: Iterable[Any], own: Mapping[Any, Any] | None) -> Environment | None:
        pairs = (os.environ if own is None else own).items()
        before = {os.fsdecode(name): os.fsdecode(value) for name, value in pairs}
        after = start([*map(os.fsdecode, words)], before)
        return None if after is before else after

    def fork_exec(original: Method, *given: Any) -> tuple[Any, ...]:
        lines = given[5]
        own = None if lines is None else dict(each.split(b"=", 1) for each in lines)
        if (new := changed(given[0], own)) is not None:
            lines = [os.fsencode(f"{name}={value}") for name, value in new.items()]
        return original, *given[:5], lines, *given[6:]

    def create_process(original: Method, *given: Any) -> tuple[Any, ...]:
        new = changed(given[1].replace('"', "").split(), given[6])
        return original, *given[:6], new or given[6], *given[7:]

    def execve(original: Method, path: Any, words: Any, own: Any) -> tuple[Any, ...]:
        return original, path, words, changed(words, own) or own

    def execv(original: Method, path: Any, words: Any) -> tuple[Any, ...]:
        new = changed(words, None)
        return (os.execve, path, words, new) if new else (original, path, words)

    def system(original: Method, command: Any) -> tuple[Any, ...]:
        new = changed(["sh", "-c", command], None) if os.name == "posix" else None
        ours = (item for item in (new or {}).items() if item not in os.environ.items())
        exports = "".join("export {}='{}'; ".format(k, v.replace("'", "'\\''")) for k, v in ours)
        return original, exports + os.fsdecode(command)

    if os.name == "nt":
        patches.wrap(import_module("_winapi"), "CreateProcess", around(create_process))
    else:
        patches.wrap(import_module("_posixsubprocess"), "fork_exec", around(fork_exec))
        if hasattr(sys.modules.get("subprocess"), "_fork_exec"):
            patches.wrap(sys.modules["subprocess"], "_fork_exec", around(fork_exec))
    changes: dict[str, Method] = {"execv": execv, "system": system}
    for name in vars(os).keys() & {"execv", "execve", "posix_spawn", "posix_spawnp", "system"}:
        patches.wrap(os, name, around(changes.get(name, execve)))


def following(ours: Environment, miss: Callable[[str], None]) -> Start:
    """`ours` are the probe's variables, with only our own entries in the two lists."""

    def start(words: list[str], own: Environment) -> Environment:
        if reason := why_not_followed(words):
            miss(reason)
        if own.get("WORKBENCH_COUNTS", ours["WORKBENCH_COUNTS"]) != ours["WORKBENCH_COUNTS"]:
            miss("a child process was recorded apart")
            return own
        probed = with_probe(own, ours)
        only_shows_them = len(words) == 1 and _program(words) in ("env", "printenv")
        if probed == own or only_shows_them:
            return own
        originals = {name: own.get(name) for name in probed if probed[name] != own.get(name)}
        return probed | {ORIGINALS: dumps(originals)}

    return start


def noticing(miss: Callable[[str], None], patches: Patches) -> None:
    """For a probe that sees only its own process."""

    def start(words: list[str], own: Environment) -> Environment:
        if (program := _program(words)) not in _RUN_NO_SQL:
            miss(f"a child process, {program}, may have run SQL; `workbench record` follows those")
        return own

    def wrapper_of(original: Method) -> Method:
        @seen_through
        def fork() -> Any:
            miss("a forked process may have run SQL; `workbench record` follows those")
            return original()

        return fork

    on_every_start(start, patches)
    for name in vars(os).keys() & {"fork", "forkpty"}:
        patches.wrap(os, name, wrapper_of)


def with_probe(own: Environment, ours: Environment) -> dict[str, str]:
    probed = {**own, **ours}
    for name, separator in (("PYTHONPATH", os.pathsep), ("NODE_OPTIONS", " ")):
        theirs = own.get(name, "")
        is_there = ours[name] in theirs
        probed[name] = theirs if is_there else separator.join(filter(None, (ours[name], theirs)))
    return probed


def through_env(words: Sequence[str], ours: Environment) -> list[str]:
    """For a command such as `env PYTHONPATH=src pytest`, which would drop the probe."""
    found = list(words)
    for place, word in enumerate(words[1:] if _program(words) == "env" else (), 1):
        name, is_set, value = word.partition("=")
        if not is_set:
            break
        found[place] = f"{name}={with_probe({name: value}, ours)[name]}"
    return found


def why_not_followed(words: Sequence[str]) -> str:
    """Empty unless the command, or one that it gives a shell, shuts the probe out."""
    program = _program(words)
    if program in _SHELLS and len(words) > 2 and words[1].endswith("c"):
        commands = _NEXT_COMMAND.split(words[2])
        reasons = (why_not_followed(each.split()) or _why_dropped(each) for each in commands)
        return next(filter(None, reasons), "")
    if program == "sqlite3":
        return "the sqlite3 shell ran, which cannot be watched"
    for position, word in enumerate(words):
        name, rest = _program([word]), words[position + 1 :]
        if name == "env" and len(rest) > 1 and rest[0] in ("-", "-i", "--ignore-environment"):
            return "a child process was started by `env -i`, which drops the probe"
        if _PYTHON.fullmatch(name):
            isolated = "a Python ran with -I, -E or -S, which keep the probe out"
            return isolated if _is_isolated(rest) else ""
    return ""


def lost_carrier(variable: str) -> str:
    return f"a child process was given another {variable}, which drops the probe; add to it instead"


def _why_dropped(command: str) -> str:
    if found := _SETS_A_CARRIER.search(command):
        programs = [_program([word]) for word in command.split()]
        needs_it = _PYTHON.fullmatch if found[1] == "PYTHONPATH" else "node".__eq__
        return lost_carrier(found[1]) if any(map(needs_it, programs)) else ""
    return ""


def _is_isolated(options: Sequence[str]) -> bool:
    words = iter(options)
    for word in words:
        if _IGNORES_OUR_PATH.fullmatch(word):
            return True
        if word in ("-X", "-W"):
            next(words, None)
        elif not word.startswith("-") or word[1:2] in ("c", "m", ""):
            break
    return False


def _program(words: Sequence[str]) -> str:
    return os.path.basename(words[0]) if words else ""  # noqa: PTH119
