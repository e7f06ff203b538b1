"""What many tests share: reading tables back, writing logs, and running the command."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest

from workbench import record_sql
from workbench.base.files import scratch_directory
from workbench.t3.measuring.readings import stored_bytes_by_type
from workbench.t3.pipeline.generations import to_json
from workbench.t3.pipeline.transport.javascript import stringify
from workbench.t3.pipeline.v1.tables import TABLES
from workbench.t3.pipeline.v2.writer import Store

ROOT = Path(__file__).parents[1]


def read_tables(path):
    """Every v1 projection table, in key order, with JSON columns parsed."""
    with closing(sqlite3.connect(path)) as connection:
        connection.row_factory = sqlite3.Row
        return {table.name: _rows(connection, table) for table in TABLES}


def _rows(connection, table):
    columns = [name for name in table.c.keys() if name != "row_id"]  # noqa: SIM118
    order = "1, 2" if "row_id" in table.c else "1"
    rows = connection.execute(f"SELECT {', '.join(columns)} FROM {table.name} ORDER BY {order}")
    return [
        {
            name: json.loads(row[name]) if name.endswith("_json") and row[name] else row[name]
            for name in columns
        }
        for row in rows
    ]


def log_text(events):
    return "".join(f"{stringify(to_json(event))}\n" for event in events)


def write_log(path, events):
    path.write_text(log_text(events), encoding="utf-8")
    return path


def command(*arguments):
    return [sys.executable, "-m", "workbench", *map(str, arguments)]


def run_process(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, encoding="utf-8", **options)


def replay_costs(events):
    """The statements of replaying events, the rows of each table, and the payload bytes."""
    with scratch_directory() as scratch, Store(scratch / "state.sqlite") as store:
        with record_sql(store.db.engine) as trace:
            store.load(events)
        ask = store.db.connection.exec_driver_sql
        tables = ask("SELECT name FROM sqlite_master WHERE type = 'table'").scalars().all()
        rows = {name: ask(f"SELECT count(*) FROM {name}").scalar() for name in tables}
        return trace.causes("statements"), rows, sum(stored_bytes_by_type(store.db).values())


@cache
def _node_can_load(module):
    check = ["node", "--no-warnings", "-e", f"require('node:sqlite'); require({module!r})"]
    return (
        bool(shutil.which("node"))
        and not subprocess.run(check, cwd=ROOT, capture_output=True).returncode
    )


def needs_node(module="node:sqlite"):
    if not _node_can_load(module):
        pytest.skip(f"needs Node 22.13 or later with {module}; `npm ci` installs the packages")
