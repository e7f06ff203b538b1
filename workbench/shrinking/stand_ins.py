"""Stand-ins for the functions and collations that a schema names, and only its application has.

VACUUM copies rows and index entries as they are, in order. It needs those names only to exist.
Nothing may be deleted or inserted through a connection that has stand-ins.
"""

import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass

_BUILT_IN_COLLATIONS = ("BINARY", "NOCASE", "RTRIM")
_NO_SUCH_FUNCTION = re.compile(r"no such function: (.+)", re.DOTALL)
_DEFINITIONS = "SELECT sql FROM sqlite_master WHERE rootpage > 0 AND sql NOTNULL ORDER BY type DESC"


@dataclass(frozen=True)
class StandIns:
    functions: list[str]
    collations: list[str]


def stand_in(db: sqlite3.Connection) -> StandIns:
    definitions = db.execute(_DEFINITIONS).fetchall()
    # Once the schema is read, this lists the collations that it names, defined or not.
    listed = db.execute("PRAGMA collation_list").fetchall()
    found = StandIns([], [name for _, name in listed if name.upper() not in _BUILT_IN_COLLATIONS])
    with closing(sqlite3.connect(":memory:")) as trial:
        for (definition,) in definitions:
            _define(trial, found)
            while (name := _lacking(trial, definition)) and name not in found.functions:
                found.functions.append(name)
                _define(trial, found)
    _define(db, found)
    return found


def _lacking(trial: sqlite3.Connection, definition: str) -> str | None:
    try:
        trial.execute(definition)
    except sqlite3.Error as error:
        return found[1] if (found := _NO_SUCH_FUNCTION.match(str(error))) else None
    return None


def _define(db: sqlite3.Connection, stand_ins: StandIns) -> None:
    for name in stand_ins.functions:
        db.create_function(name, -1, _refuse_to_compute, deterministic=True)
    for name in stand_ins.collations:
        db.create_collation(name, lambda stored, new: -1)  # each entry goes after those before it


def _refuse_to_compute(*_: object) -> None:
    raise NotImplementedError
