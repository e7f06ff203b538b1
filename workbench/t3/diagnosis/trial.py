"""Trying a fix on a T3 source, which may be a log that has to become a database first."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from workbench.diagnosis.opening import explaining_sql
from workbench.diagnosis.trial import Trial, run_trial
from workbench.errors import InputError
from workbench.files import scratch_directory
from workbench.place import Place
from workbench.t3.sources.database import T3Database
from workbench.t3.sources.reader import open_source
from workbench.t3.sources.replay import replay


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
        with open_source(source) as opened, explaining_sql(Place(Path(source))):
            if isinstance(opened.reader, T3Database):
                opened.reader.db.copy_to(copy)
            else:
                replay(opened, copy)
        return run_trial(copy, query, indexes, rewrite, dict(params or {}))
