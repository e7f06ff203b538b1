"""A file's schema against T3's: what it has besides, and what it lacks."""

import re
from contextlib import closing
from dataclasses import dataclass
from functools import cache

from workbench.diagnosis.reader import Reader, as_text
from workbench.files import scratch_directory
from workbench.t3.measuring.histories import build_v2
from workbench.t3.pipeline.store import log
from workbench.text import quoted

EVENTS = log.events.name
# T3 has these too, outside the pipeline.
_OTHER_TABLES = """effect_sql_migrations checkpoint_diff_blobs provider_session_runtime
    auth_pairing_links auth_sessions scheduled_tasks orchestration_v2_events
    orchestration_v2_command_receipts orchestration_v2_thread_launch_workflows sqlite_stat1"""
_INDEXES = """SELECT t.name, i.name, c.name FROM sqlite_master t, pragma_index_list(t.name) i,
    pragma_index_info(i.name) c WHERE t.type = 'table' AND NOT i.partial ORDER BY 1, 2, c.seqno"""

Indexes = dict[tuple[str, str], list[str]]  # columns, by table and name


@dataclass(frozen=True)
class Expected:
    columns: dict[str, list[str]]
    indexes: Indexes
    names: frozenset[str]


@dataclass(frozen=True)
class MissingIndex:
    table: str
    name: str
    columns: list[str]
    effect: str  # on the lookup that it is for: scan or sort

    @property
    def statement(self) -> str:
        return f"CREATE INDEX {self.name} ON {self.table} ({', '.join(self.columns)})"


@cache
def expected() -> Expected:
    """Read from a new database of ours, so that it cannot drift from the pipeline."""
    with scratch_directory() as scratch:
        build_v2(scratch / "new.sqlite", ())
        with closing(Reader(scratch / "new.sqlite")) as reader:
            names = {
                as_text(name) for (name,) in reader.ask("SELECT name FROM sqlite_master") or ()
            }
            others = _OTHER_TABLES.split()
            names |= {*others, *(f"sqlite_autoindex_{table}_1" for table in others)}
            return Expected(reader.columns, _indexes(reader), frozenset(names))


def json_columns() -> dict[str, list[str]]:
    """Those whose text must be JSON, but for the log's payloads, which the census parses."""
    return {
        table: [n for n in names if n.endswith("_json") and (table, n) != (EVENTS, "payload_json")]
        for table, names in expected().columns.items()
    }


def missing_indexes(reader: Reader) -> list[MissingIndex]:
    """By columns, not by name: any index that starts with the same ones will do."""
    present, missing = _indexes(reader), []
    for (table, name), columns in expected().indexes.items():
        own = (each for (owner, _), each in present.items() if owner == table)
        served = any(each[: len(columns)] == columns for each in own)
        if not served and set(columns) <= set(reader.columns.get(table, ())):
            lookup = f"SELECT * FROM {quoted(table)} WHERE {columns[0]} = 1"
            steps = reader.ask(f"EXPLAIN QUERY PLAN {lookup}") or ()
            scans = any(step[-1].startswith(b"SCAN") for step in steps)
            name = re.sub("^sqlite_autoindex", "idx", name)
            missing.append(MissingIndex(table, name, columns, "scan" if scans else "sort"))
    return missing


def absent_parts(reader: Reader) -> list[str]:
    """T3's tables and columns that this file lacks. A v1 file is not expected to have v2's."""
    has_v2 = any("_v2_" in table for table in reader.columns)
    absent = []
    for table, columns in expected().columns.items():
        if table not in reader.columns:
            absent += [table] * (has_v2 or "_v2_" not in table)
            continue
        lacking = [column for column in columns if column not in reader.columns[table]]
        for_v2 = () if has_v2 else ("application_event_version", "command_type")
        absent += [f"{table}.{column}" for column in lacking if column not in for_v2]
    return [name for name in absent if not name.startswith("sqlite_")]


def _indexes(reader: Reader) -> Indexes:
    found: Indexes = {}
    for table, name, column in reader.ask(_INDEXES) or ():
        found.setdefault((as_text(table), as_text(name)), []).append(as_text(column))
    return found
