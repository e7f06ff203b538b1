"""Makes a change in a replay, where the program may make its tables late, or again."""

import sqlite3
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from workbench.errors import InputError
from workbench.sqlite.text import folded, verb_of
from workbench.tuning.change import UNPRICED_PRAGMAS, Change
from workbench.tuning.masking import Masker
from workbench.tuning.sqltext import index_in, pragma_set_by
from workbench.tuning.tape import BUILD, ask, numbered

_SCHEMA = "SELECT count(*), total(length(sql)) FROM sqlite_master"
_TABLE_OF = "SELECT tbl_name FROM sqlite_master WHERE type = 'index' AND upper(name) = ?"
_STALE_AT = 1.25  # times the pages that a database had when it was analysed
LONGEST_QUOTE = 100
_NOT_SQL = ("syntax error", "unrecognized token", "incomplete input")


class Unusable(InputError):
    """A change that SQLite refuses."""


@dataclass
class _Database:
    schema: object = None  # as we left it
    analysed_pages: int = 0
    done: set[str] = field(default_factory=set)


class Maker:
    def __init__(self, change: Change) -> None:
        self._statements = [
            each for each in change.statements if pragma_set_by(each) not in UNPRICED_PRAGMAS
        ]
        self._databases: defaultdict[str, _Database] = defaultdict(_Database)
        self._errors: dict[str, sqlite3.Error] = {}
        self._made: set[str] = set()
        self.tables = {index_in(each)[2] for each in self._statements} - {""}

    def ready(self, database: str, db: sqlite3.Connection) -> None:
        """For each connection, before its first statement that is no pragma."""
        if database in self._databases:
            for pragma in filter(pragma_set_by, self._statements):
                self._try(db, pragma)
        else:
            self.settle(database, db)

    def settle(self, database: str, db: sqlite3.Connection) -> None:
        state = self._databases[database]
        if not self._statements:
            return
        with suppress(sqlite3.Error):
            has_changed = ask(db, _SCHEMA) != state.schema
            [(pages,)] = ask(db, "PRAGMA page_count")
            is_stale = pages > state.analysed_pages * _STALE_AT
            for sql in self._statements:
                if verb_of(sql) == "ANALYZE" or sql.upper().split() == ["PRAGMA", "OPTIMIZE"]:
                    if (has_changed or is_stale) and self._try(db, sql):
                        state.analysed_pages = pages
                elif has_changed and (index_in(sql)[0] or sql not in state.done):
                    state.done |= {sql} if self._try(db, sql) else set()
            state.schema = ask(db, _SCHEMA)

    def left_out(self, shape: str) -> None:
        """The program was about to make an index that the change drops."""
        _, name, table = index_in(shape)
        self._made |= {sql for sql in self._statements if index_in(sql)[:2] == ("DROP", name)}
        self.tables |= {table} if table else set()

    def require_made(self, masker: Masker) -> None:
        for sql in (sql for sql in self._statements if sql not in self._made):
            error = self._errors.get(sql)
            cause = masker.message(error, sql) if error else "it found nothing to run on"
            if "authoriz" in str(error):
                cause = "it may only change the copy"
            is_sql = not any(fault in str(error) for fault in _NOT_SQL)
            shown = masker.sql(sql) if is_sql else masker.fragment(sql)
            raise Unusable(f"the change `{shown[:LONGEST_QUOTE]}`: {cause}")

    def _try(self, db: sqlite3.Connection, sql: str) -> bool:
        try:
            if index_in(sql)[0] == "DROP":
                self.tables |= {
                    folded(table) for (table,) in ask(db, _TABLE_OF, [index_in(sql)[1]])
                }
            for _ in db.execute(numbered(BUILD, sql)):
                pass
        except sqlite3.Error as error:
            self._errors[sql] = error
            if isinstance(error, sqlite3.IntegrityError):  # having held on other data is no excuse
                self._made.discard(sql)
            return False
        self._made.add(sql)
        return True
