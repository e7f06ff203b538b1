"""Trying a fix on any SQLite file, or on a T3 log, which has to become a database first."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from workbench.base.files import scratch_directory
from workbench.base.place import Place
from workbench.sqlite.files import copy_database, explaining_sql
from workbench.t3.files.reader import open_source, recognise
from workbench.t3.files.replay import replay
from workbench.tuning.try_fix import Attempt, Trial, run_trial


def try_fix(
    source: str | Path,
    query: str,
    *,
    index: str | Sequence[str] = (),
    rewrite: str | None = None,
    params: Mapping[str, object] | None = None,
    show_values: bool = False,
) -> Trial:
    """Run a query on a copy of the source; then create each index, and run it or its rewrite."""
    indexes = [index] if isinstance(index, str) else list(index)
    attempt = Attempt(query, indexes, rewrite, dict(params or {}))
    with scratch_directory() as scratch:
        copy = scratch / "copy.sqlite"
        _copy(source, copy)
        return run_trial(copy, attempt, show_values=show_values)


def _copy(source: str | Path, copy: Path) -> None:
    place = Place(path := Path(source).expanduser())
    with ExitStack() as stack, explaining_sql(place):
        with place.explaining():
            database = recognise(path, place, stack)
        if isinstance(database, Path):
            copy_database(database, copy)
        else:
            replay(stack.enter_context(open_source(source)), copy)
