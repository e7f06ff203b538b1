"""All that can move a point of one of our own studies, besides its variant and parameters."""

import os
import shutil
import sqlite3
import sys
import sysconfig
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import psutil

from workbench import bundled
from workbench.base.subjects import study_modules
from workbench.experiment.study import Study
from workbench.results.environment import runtime

_PACKAGE = Path(__file__).parents[1]
_VARIABLES = "PYTHONHASHSEED", "PYTHONMALLOC", "PYTHONTRACEMALLOC", "TZ"


def installation() -> list[object] | None:
    """None if a file has changed since this process began, when it may be running older code."""
    ours = (*_PACKAGE.rglob("*"), *bundled.DATA.glob("profiles/*"))
    files = [each for each in ours if "__pycache__" not in each.parts and each.is_file()]
    files += [Path(each) for each in (sys.executable, shutil.which("git")) if each]
    try:
        found = {str(each.resolve()): each.stat() for each in (*files, *_distributions())}
    except OSError:
        return None
    # The change time is there because, unlike the modification time, no copy preserves it.
    versions = sorted((name, s.st_size, s.st_mtime, s.st_ctime) for name, s in found.items())
    if max(changed for *_, changed in versions) > _started():
        return None
    with closing(sqlite3.connect(":memory:")) as db:
        build = db.execute("SELECT sqlite_source_id(), * FROM pragma_compile_options").fetchall()
    python = sys.version, sys.flags.optimize, sys.flags.dev_mode, *map(os.environ.get, _VARIABLES)
    return [runtime(), python, build, versions]


def _started() -> float:
    return float(psutil.Process().create_time())


def _distributions() -> list[Path]:
    return [each for folder in sys.path if folder for each in Path(folder).glob("*.dist-info")]


class _UsersCode(Exception):
    pass


def code_in_memory(study: Study) -> list[str] | None:
    """The functions and constants that a study can reach, since a notebook may replace any.

    None if the study is not ours, or if it reaches someone's own code.
    """
    found = study_modules().get(study.name)
    if not found or not (module := sys.modules.get(found.module)) or study.is_live:
        return None
    if study.measure is not module.STUDY.measure or study.variants is not module.STUDY.variants:
        return None
    libraries = {sysconfig.get_path("stdlib"), *(each.parent for each in _distributions())}
    folders = tuple(f"{each}{os.sep}" for each in (_PACKAGE, *libraries))
    model = f"workbench.{found.subject}."
    described: list[str] = []
    seen: dict[int, object] = {}
    waiting: list[Any] = [module, study.time, study.metrics, study.subject]
    try:
        while waiting:
            if isinstance(value := waiting.pop(), str | bytes | int | float | None):
                described.append(repr(value))
            elif id(value) not in seen:
                seen[id(value)] = value
                waiting += _parts(value, model, folders)
    except _UsersCode:
        return None
    return described


def _parts(value: Any, model: str, folders: tuple[str, ...]) -> list[Any]:
    if isinstance(value, set | frozenset):
        return sorted(each if isinstance(each, str) else type(each).__name__ for each in value)
    if isinstance(value, dict | list | tuple):
        return [*value, *(value.values() if isinstance(value, dict) else ())]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType | staticmethod | classmethod | property):
        return [value.fget if isinstance(value, property) else value.__func__]
    if isinstance(value, ModuleType):
        return _attributes(value) if value.__name__.startswith(model) else [value.__name__]
    named = value if isinstance(value, type | FunctionType) else type(value)
    home = value.__globals__.get("__name__") if isinstance(value, FunctionType) else None
    if not _is_installed(home := str(home or named.__module__), folders):
        raise _UsersCode
    parts: list[Any] = [home, named.__qualname__]
    if not home.startswith(model):
        return [*parts, getattr(value, "__dict__", {}).get("__wrapped__")]
    if isinstance(value, FunctionType):
        return [*parts, sys.modules.get(home), value.__defaults__, value.__kwdefaults__]
    return [*parts, type(value), *getattr(value, "__bases__", ()), *_attributes(value)]


def _attributes(value: object) -> list[object]:
    """Without those that Python adds as it runs."""
    found = getattr(value, "__dict__", {}).items()
    return [
        part
        for name, each in found
        if not name.startswith("__") or isinstance(each, FunctionType)
        for part in (name, each)
    ]


@cache
def _is_installed(module: str, folders: tuple[str, ...]) -> bool:
    if module in ("__main__", "unittest.mock"):
        return False
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None:  # built into Python, or made by a library as it runs
        return module in sys.modules or module.startswith("namedtuple_")
    return str(file).startswith(folders)
