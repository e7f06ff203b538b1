"""From a file to its diagnosis: T3's rules if it is T3's, and the general ones for any database.

T3's pipeline is imported only for one of its own files, since that takes longer than a small scan.
"""

from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from workbench.diagnosis.examine import examine_file
from workbench.diagnosis.names import Names, names_for
from workbench.diagnosis.reader import Reader
from workbench.diagnosis.result import Diagnosis
from workbench.place import Place
from workbench.sqlite.files import database_in, explaining_sql, readable
from workbench.t3.sources.homes import live_database, stale_warning
from workbench.t3.traces.examine import examine_trace, is_trace

_CHANGED = "A program opened the file and changed it meanwhile. Run this again."
_STALE = "The live database: this is the copy that T3's upgrade left beside statev2.sqlite."
# Any of these, with these columns, is T3's or a fork's. Other programs have projections too.
_SIGNATURES = {
    "orchestration_events": {"sequence", "stream_id"},
    "projection_thread_activities": {"thread_id", "payload_json"},
    "orchestration_v2_projection_threads": {"thread_id", "payload_json"},
}


def diagnose(
    source: str | Path | None = None,
    *,
    anonymous: bool = False,
    full: bool = False,
    since: str | Path | None = None,
    show_values: bool = False,
) -> Diagnosis:
    """Find what makes a SQLite file, or T3's event log or trace, slow or large. It is only read.

    With no source, it is T3's live database. Totals are always exact. Unless `full` is set, what is
    inside a large file's rows comes from a sample. An `anonymous` diagnosis has no ids, and no
    names but T3's own. `since` is an earlier diagnosis as JSON, and adds what has grown.
    Values from the file are masked, common words apart, unless `show_values` is set.
    """
    path = live_database() if source is None else Path(source).expanduser()
    names = names_for(anonymous=anonymous, show_values=show_values)
    if since is None:
        return examine(path, names, full=full)
    from workbench.diagnosis.growth import read_earlier, with_growth

    earlier = read_earlier(since := Path(since).expanduser())
    return with_growth(examine(path, names, full=full), earlier, since, _written_at(path))


def examine(path: Path, names: Names, *, full: bool = False) -> Diagnosis:
    if is_trace(path := path.expanduser()):
        return examine_trace(path, anonymous=names.is_anonymous, show_values=names.shows_values)
    with ExitStack() as stack:
        with (place := Place(path)).explaining():
            database = database_in(path, stack) if path.is_file() else None
            with explaining_sql(place):
                steady = database and readable(database, stack)
        with explaining_sql(place):
            reader = stack.enter_context(closing(Reader(steady, database))) if steady else None
            if reader and not _is_t3s(reader):
                found = examine_file(reader, names.file(path.name), names, full=full)
            else:
                from workbench.t3.diagnosis.log import examine_log

                found = examine_log(path, reader, names, full=full)
        notes = [_CHANGED] if reader and reader.has_changed() else []
    notes += [_STALE] if stale_warning(path) else []
    written_at = None if names.is_anonymous else _written_at(path).isoformat()
    return replace(found, unexamined=[*notes, *found.unexamined], written_at=written_at)


def _is_t3s(reader: Reader) -> bool:
    return any(keys <= set(reader.columns.get(table, ())) for table, keys in _SIGNATURES.items())


def _written_at(path: Path) -> datetime:
    files = (each for each in (path, Path(f"{path.resolve()}-wal")) if each.exists())
    return datetime.fromtimestamp(max(each.stat().st_mtime for each in files), UTC)
