"""Numbers the statements of a recording, and says what is to run in the place of some."""

import re
from functools import lru_cache

from workbench.probes.sqlite.fingerprint import abbreviate, fingerprint, without_quoted
from workbench.probes.sqlite.statements import shape_of
from workbench.text import some
from workbench.tuning.sqltext import (
    NAME,
    pragma_set_by,
    table_written_by,
    verb_of,
    without_comments,
)
from workbench.tuning.tape import UNCOUNTED, Statement, numbered

# A replay sets these for itself. Asking for one gives as many rows as setting it.
OUR_PRAGMAS = ("journal_mode", "locking_mode", "busy_timeout")
_ATTACHED_AS = re.compile(rf"\bAS\s*({NAME}|'\w+')\s*;?\s*$", re.IGNORECASE)
_RESERVED = ("(not counted)", "(the change)", "(statements inside virtual tables)")
_MOST_TABLES = 4


class Catalog:
    def __init__(self, callers: dict[str, str]) -> None:
        self.statements = [Statement("", name) for name in _RESERVED]
        self._callers, self._numbers = callers, dict[object, int]()
        self._names = {name for shape in callers for name in re.findall(r'"([^"]*)"', shape)}
        self.lookup = lru_cache(maxsize=2048)(self._lookup)

    def commit_of(self, writers: frozenset[int]) -> int:
        """A commit writes the pages. They are one statement's if no other wrote before it."""
        tables = sorted({table_written_by(self.statements[each].name) for each in writers} - {""})
        key = writers if len(writers) == 1 else tuple(tables)
        if key not in self._numbers:
            number = self._numbers[key] = len(self.statements)
            name = f"COMMIT of writes to {some(tables, _MOST_TABLES) or 'the schema'}"
            owner = min(writers) if len(writers) == 1 else number
            self.statements.append(Statement("", name, commits_for=owner))
        return self._numbers[key]

    def _lookup(self, sql: str, is_counted: bool) -> tuple[int, str, str, bool]:
        """Its number, the SQL to run, its verb, and whether that SQL takes its values."""
        shape = fingerprint(sql)
        verb, takes_values = verb_of(shape), True
        number = self._number(shape) if is_counted and shape_of(sql) else UNCOUNTED
        if (pragma := pragma_set_by(shape)) in OUR_PRAGMAS:
            sql = f"PRAGMA {pragma}"
        elif verb == "ATTACH" and (alias := _ATTACHED_AS.search(without_comments(sql))):
            if ":memory:" not in sql:
                self.statements[number].stands_in = "an empty database for the attached file"
            sql, takes_values = f"ATTACH '' AS {alias[1]}", False
        elif verb == "WITH" and table_written_by(shape):
            verb = "INSERT"
        elif verb == "ROLLBACK" and re.search(r"\bTO\b", shape, re.IGNORECASE):
            verb = "ROLLBACK TO"
        return number, numbered(number, sql), verb, takes_values

    def _number(self, shape: str) -> int:
        if shape not in self._numbers:
            self._numbers[shape] = len(self.statements)
            # The probe has already found out which text in double quotes is a name.
            safe = without_quoted(shape, lambda text: text not in self._names)
            safe = shape if shape in self._callers else safe
            caller = self._callers.get(safe, "")
            self.statements.append(Statement(shape, abbreviate(safe), caller))
        return self._numbers[shape]
