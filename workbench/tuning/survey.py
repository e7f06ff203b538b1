"""A replay that stops at each statement to see which indexes it reads, and which it lacks."""

import sqlite3
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from workbench.sqlite.text import identifier
from workbench.tuning.candidates import candidates_for, foreign_keys_of
from workbench.tuning.change import Change
from workbench.tuning.costs import STEPS_PER_PAGE
from workbench.tuning.planner import Index
from workbench.tuning.replays import Replays
from workbench.tuning.sqltext import table_written_by
from workbench.tuning.tape import ask

_SCHEMA = "SELECT name, tbl_name, rootpage, type FROM sqlite_master"


@dataclass
class Survey:
    names: set[str] = field(default_factory=set)  # of everything in the schema, in lower case
    read: set[str] = field(default_factory=set)
    written: dict[str, str] = field(default_factory=dict)  # each with its table
    constraining: set[str] = field(default_factory=set)  # of those
    wanted: dict[int, list[tuple[Index, ...]]] = field(default_factory=dict)  # by statement


def survey(replays: Replays, change: Change, costly: Collection[int] = ()) -> Survey:
    found, tallies = Survey(), replays.of(change).tallies

    def visit(number: int, db: sqlite3.Connection, sql: str, values: Any) -> None:
        schema = ask(db, _SCHEMA)
        found.names |= {name.lower() for name, *_ in schema}
        # The program shows what triggers and foreign keys read, which the plan leaves out.
        opened = {(row[1], row[3]) for row in ask(db, f"EXPLAIN {sql}", values)}
        plan = " ".join([*tallies[number].plan, ""])
        for name, table, root, kind in schema:
            if kind != "index":
                continue
            is_planned = f"INDEX {name} " in plan
            if is_planned or {("OpenRead", root), ("ReopenIdx", root)}.intersection(opened):
                found.read.add(name)
            if ("OpenWrite", root) in opened and name not in found.written:
                found.written[name] = table
                found.constraining |= set() if _is_optional(db, table, name) else {name}
        if number in costly:
            tally, shape = tallies[number], replays.tape.statements[number].shape
            is_page_bound = tally.pages * STEPS_PER_PAGE > tally.steps
            found.wanted[number] = candidates_for(
                db, sql, values, table_written_by(shape), is_page_bound=is_page_bound
            )

    replays.of(change, visit)
    return found


def _is_optional(db: sqlite3.Connection, table: str, index: str) -> bool:
    """It is no constraint, and deleting a parent row would not need it to find the children."""
    is_unique = {row[1]: row[2] for row in ask(db, f"PRAGMA index_list({identifier(table)})")}
    keys = [row[2] for row in ask(db, f"PRAGMA index_info({identifier(index)})")]
    serves_a_key = any(set(keys[: len(c)]) == set(c) for _, c in foreign_keys_of(db, table))
    return not is_unique.get(index) and not serves_a_key
