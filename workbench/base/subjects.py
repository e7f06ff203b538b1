"""Finding the subjects: the systems that the workbench knows, and that no general layer imports.

A subject is a package beside those layers, with a `studies` folder, a `subject.py` that holds its
`SUBJECT`, and a `signature.toml` that describes its files. It is imported only when one of its
studies, files or rows is at hand.
"""

import os
import tomllib
from collections.abc import Collection, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, TypeVar

from workbench.base.errors import InputError

_ROOT = Path(__file__).parents[1]

T = TypeVar("T")


class StudyModule(NamedTuple):
    subject: str
    module: str


class Signature(NamedTuple):
    file_names: list[str]  # of databases that replace one another in one folder
    tables: dict[str, list[str]]  # any one of them, with these columns, tells its database


class FileSubject:
    """What a subject knows of its own files. `Subject` adds what needs the layers above."""

    def live_database(self) -> Path:
        """The one that its program uses on this machine."""
        raise InputError("name a file")

    def stale_warning(self, path: Path) -> str | None:
        """For a database that its program no longer writes to."""
        return None

    def write_database(self, source: Path, target: Path) -> None:
        """Make one from a file that is not a database, such as a log."""
        raise InputError(f"{source}: not a SQLite database")


@cache
def subject_names() -> tuple[str, ...]:
    return tuple(sorted(folder.parent.name for folder in _ROOT.glob("*/studies")))


@cache
def study_modules() -> dict[str, StudyModule]:
    """`studies/GROUP/my_name.py` is the study `my-name`, and so is `my_name/study.py` there."""
    found = {}
    for pattern in ("*/studies/*/[!_]*.py", "*/studies/*/*/study.py"):
        for path in sorted(_ROOT.glob(pattern)):
            parts = path.relative_to(_ROOT).with_suffix("").parts
            found[parts[3].replace("_", "-")] = StudyModule(
                parts[0], ".".join(("workbench", *parts))
            )
    return found


def load_subject(name: str, default: type[T]) -> T:
    """A user's own study has no subject, and gets the defaults."""
    if name not in subject_names():
        return default()
    subject: T = import_module(f"workbench.{name}.subject").SUBJECT
    return subject


def first_subject(default: type[T]) -> T:
    """For what has no tables to be told by: a file that is not a database, or no file at all."""
    return load_subject(next(iter(subject_names()), ""), default)


def subject_with_tables(columns: Mapping[str, Collection[str]], default: type[T]) -> T:
    """`columns` is by table. A database that is no subject's gets the defaults."""
    for name in subject_names():
        for table, wanted in _signature(name).tables.items():
            if set(wanted) <= set(columns.get(table, ())):
                return load_subject(name, default)
    return default()


def live_database() -> Path:
    return first_subject(FileSubject).live_database()


def stale_warning(path: Path) -> str | None:
    """It names the file's folder, so keep it out of results that are shared."""
    for file in (path.expanduser(), Path(os.path.realpath(path.expanduser()))):
        for name in subject_names():
            known = _signature(name).file_names
            if file.name in known and all(os.path.lexists(file.with_name(e)) for e in known):
                return load_subject(name, FileSubject).stale_warning(path)
    return None


@cache
def _signature(name: str) -> Signature:
    return Signature(**tomllib.loads((_ROOT / name / "signature.toml").read_text("utf-8")))
