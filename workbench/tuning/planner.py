"""An empty copy of a schema, in which SQLite's planner says what an index would do for a query."""

import re
import sqlite3
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from workbench.programs.replica import FAULTS, stay_in_the_copy
from workbench.sqlite.text import identifier
from workbench.tuning.tape import ask

_TRIED = "workbench_tried"
_SCHEMA = "SELECT type, name, tbl_name, sql FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid"


@dataclass(frozen=True)
class Index:
    table: str
    keys: tuple[str, ...]  # as SQL: columns or expressions, with their collation and direction
    where: str = ""

    def sql(self, name: str) -> str:
        where = f" WHERE {self.where}" if self.where else ""
        on = f"{identifier(self.table)}({', '.join(self.keys)})"
        return f"CREATE INDEX {identifier(name)} ON {on}{where}"


@dataclass(frozen=True)
class Plan:
    steps: tuple[str, ...]

    @property
    def scans(self) -> int:
        """A bare SEARCH is how `min` and `max` read a whole table."""
        return self._count(r"^SCAN |^SEARCH \S+$|AUTOMATIC")

    @property
    def sorts(self) -> float:
        return self._count("TEMP B-TREE") - self._count("RIGHT PART|LAST .*TERM") / 2

    @property
    def terms(self) -> int:
        return sum(step.count("?") for step in self.steps if "AUTOMATIC" not in step)

    @property
    def use(self) -> str:
        """The step that reads the index which was tried."""
        return next((step for step in self.steps if _TRIED in step), "")

    def improves_on(self, other: "Plan") -> bool:
        return self.scans < other.scans or self.sorts < other.sorts or self.terms > other.terms

    def _count(self, pattern: str) -> int:
        return sum(bool(re.search(pattern, step)) for step in self.steps)


class Planner:
    def __init__(self, real: sqlite3.Connection, *, with_indexes: bool) -> None:
        self._db = db = sqlite3.connect(":memory:", isolation_level=None, cached_statements=0)
        self.schema = ask(real, _SCHEMA)
        # Ours stand in for the program's, so that its statements can be prepared.
        for name, is_builtin, *_ in ask(real, "PRAGMA function_list"):
            if not is_builtin and name not in ("match", "rank"):
                db.create_function(name, -1, lambda *_: None)
        for _, name in ask(real, "PRAGMA collation_list"):
            if name.upper() not in ("BINARY", "NOCASE", "RTRIM"):
                db.create_collation(name, lambda *_: 0)
        db.set_authorizer(stay_in_the_copy)
        for kind, _name, _table, sql in self.schema:
            if with_indexes or kind != "index":
                with suppress(sqlite3.Error):  # a virtual table has made its own tables, say
                    db.execute(sql)

    def close(self) -> None:
        self._db.close()

    def columns_read(self, sql: str, values: Any) -> dict[str, list[str]]:
        read: defaultdict[str, dict[str, None]] = defaultdict(dict)

        def note(action: int, table: str | None, column: str | None, *_: object) -> int:
            if action == sqlite3.SQLITE_READ and table and column and column != "ROWID":
                read[table][identifier(column)] = None
            return stay_in_the_copy(action, table, column)

        self._db.set_authorizer(note)
        self.plan(sql, values)
        self._db.set_authorizer(stay_in_the_copy)
        return {table: list(columns) for table, columns in read.items()}

    def assume(self, table: str, rows: int) -> None:
        """The planner takes every other table to hold about a million rows."""
        self._db.execute("ANALYZE sqlite_master")
        self._db.execute("DELETE FROM sqlite_stat1")
        self._db.execute("INSERT INTO sqlite_stat1 VALUES (?, NULL, ?)", (table, str(rows)))
        self._db.execute("PRAGMA writable_schema = RESET")

    def choice_among(self, sql: str, values: Any, indexes: list[Index]) -> tuple[Index, ...]:
        steps = "\n".join(step for step in self.plan(sql, values, *indexes).steps if "?" in step)
        return tuple(each for n, each in enumerate(indexes) if f"{_TRIED}_{n}_" in steps)

    def plan(self, sql: str, values: Any, *indexes: Index) -> Plan:
        """It has no steps if SQLite refuses an index or the statement."""
        self._db.execute("BEGIN")
        try:
            for n, index in enumerate(indexes):
                self._db.execute(index.sql(f"{_TRIED}_{n}_"))
            return Plan(tuple(r[3] for r in self._db.execute(f"EXPLAIN QUERY PLAN {sql}", values)))
        except FAULTS:
            return Plan(())
        finally:
            self._db.rollback()
