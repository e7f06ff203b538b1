"""Trying a fix on any SQLite file, or on a T3 log, which has to become a database first."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from workbench.diagnosis.opening import connect_read_only, explaining_sql
from workbench.errors import InputError
from workbench.files import scratch_directory
from workbench.place import Place
from workbench.t3.sources.reader import open_source, recognise
from workbench.t3.sources.replay import replay
from workbench.tuning.trial import Trial, run_trial


def try_fix(
    source: str | Path,
    query: str,
    *,
    index: str | Sequence[str] = (),
    rewrite: str | None = None,
    params: Mapping[str, object] | None = None,
) -> Trial:
    """Run a query on a copy of the source; then create each index, and run it or its rewrite."""
    indexes = [index] if isinstance(index, str) else index
    if not indexes and rewrite is None:
        raise InputError("give an index or a rewritten query to try")
    with scratch_directory() as scratch:
        copy = scratch / "copy.sqlite"
        _copy(source, copy)
        return run_trial(copy, query, indexes, rewrite, dict(params or {}))


def _copy(source: str | Path, copy: Path) -> None:
    place = Place(path := Path(source).expanduser())
    with ExitStack() as stack, explaining_sql(place):
        with place.explaining():
            database = recognise(path, place, stack)
        if isinstance(database, Path):
            original = stack.enter_context(closing(connect_read_only(database)))
            original.backup(stack.enter_context(closing(sqlite3.connect(copy))))
        else:
            replay(stack.enter_context(open_source(source)), copy)
