"""Numbers the statements of a recording, and says what is to run in the place of some."""

from functools import lru_cache
from itertools import pairwise

from workbench.sqlite.fingerprint import abbreviate, fingerprint, shape
from workbench.sqlite.text import tokens, verb_of
from workbench.text import some
from workbench.tuning.sqltext import indexes_named_by, pragma_set_by, table_written_by
from workbench.tuning.tape import UNCOUNTED, Statement, numbered

# A replay sets these for itself. Asking for one gives as many rows as setting it.
OUR_PRAGMAS = ("journal_mode", "locking_mode", "busy_timeout")
_TRANSACTION_CONTROL = ("BEGIN", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE", "")
_RESERVED = ("(not counted)", "(the change)", "(statements inside virtual tables)")
_MOST_TABLES = 4


class Catalog:
    def __init__(self, callers: dict[str, str]) -> None:
        self.statements = [Statement("", name) for name in _RESERVED]
        self.required_indexes: set[str] = set()
        self._numbers: dict[object, int] = {}
        # The probe has already found out which text in double quotes is a name.
        self._names = {t.name for key in callers for t in tokens(key) if t.kind == "quoted"}
        # Probes differ in which of those they mask, so the last resort is to mask them all.
        self._callers = {fingerprint(key): caller for key, caller in callers.items()}
        self._callers |= {shape(key): caller for key, caller in callers.items()}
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
        outline = shape(sql)
        verb, takes_values = verb_of(outline), True
        is_counted = is_counted and verb not in _TRANSACTION_CONTROL
        number = self._number(sql, outline) if is_counted else UNCOUNTED
        if (pragma := pragma_set_by(outline)) in OUR_PRAGMAS:
            sql = f"PRAGMA {pragma}"
        elif verb == "ATTACH" and (alias := _alias_in(sql)):
            if ":memory:" not in sql:
                self.statements[number].stands_in = "an empty database for the attached file"
            sql, takes_values = f"ATTACH '' AS {alias}", False
        elif verb == "WITH" and table_written_by(outline):
            verb = "INSERT"
        elif verb == "ROLLBACK" and any(token.syntax == "TO" for token in tokens(outline)):
            verb = "ROLLBACK TO"
        return number, numbered(number, sql), verb, takes_values

    def _number(self, sql: str, outline: str) -> int:
        if outline not in self._numbers:
            self._numbers[outline] = len(self.statements)
            self.required_indexes |= indexes_named_by(sql)
            safe = fingerprint(outline, self._names)
            caller = self._callers.get(safe) or self._callers.get(fingerprint(outline), "")
            self.statements.append(Statement(outline, abbreviate(safe), caller))
        return self._numbers[outline]


def _alias_in(attach: str) -> str:
    found = [after for token, after in pairwise(tokens(attach)) if token.syntax == "AS"]
    return found[-1].text if found and found[-1].kind != "parameter" else ""
