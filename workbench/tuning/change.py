"""A change to try, and making it in a replay."""

import sqlite3
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from workbench.base.errors import InputError
from workbench.recording.replica import ask, numbered
from workbench.sqlite.fingerprint import abbreviate
from workbench.sqlite.statements import comparable, index_in, pragma_set_by, without_comments
from workbench.sqlite.text import folded, opening, split_script, tokens, verb_of
from workbench.tuning.batches import Batch
from workbench.tuning.masking import Masker
from workbench.tuning.paging import Cursor
from workbench.tuning.prepared import BUILD, Statement

# What they change is locking and waiting for the disk, which no counter sees.
UNPRICED_PRAGMAS = ("journal_mode", "locking_mode", "synchronous", "busy_timeout", "mmap_size")
_SCHEMA = "SELECT count(*), total(length(sql)) FROM sqlite_master"
_TABLE_OF = "SELECT tbl_name FROM sqlite_master WHERE type = 'index' AND upper(name) = ?"
_TRIGGERS = "SELECT upper(name) FROM sqlite_master WHERE type = 'trigger'"
_STALE_AT = 1.25  # times the pages that a database had when it was analysed
_LONGEST_QUOTE = 100
_NOT_SQL = ("syntax error", "unrecognized token", "incomplete input")


@dataclass(frozen=True)
class Rewrite:
    old: str  # a statement, as it ran or as it is shown, or a part of one
    new: str

    def of(self, sql: str, statement: Statement) -> str | None:
        """None if it is another statement."""
        found, (letters, part) = list(tokens(sql)), self._spelling
        spelled = "".join(letters.get(comparable(token), "\0") for token in found)
        kept, end, place = [], 0, spelled.find(part)
        while place >= 0:
            kept.append(sql[end : found[place].start])
            end = found[place + len(part) - 1].end
            place = spelled.find(part, place + len(part))
        if kept:
            return (without_comments(self.new) or " ").join([*kept, sql[end:]])
        shown = statement.name, statement.shape, abbreviate(statement.shape)
        return self.new if " ".join(self.old.split()).rstrip(";") in shown else None

    @cached_property
    def _spelling(self) -> tuple[dict[str, str], str]:
        """With a character for each token, `str.find` matches whole tokens in linear time."""
        part = [comparable(token) for token in tokens(without_comments(self.old))]
        letters = {each: chr(n) for n, each in enumerate(dict.fromkeys(part), 1)}
        return letters, "".join(letters[each] for each in part)


@dataclass(frozen=True)
class Change:
    scripts: tuple[str, ...] = ()
    rewrites: tuple[Rewrite, ...] = ()
    cursors: tuple[Cursor, ...] = ()
    batches: tuple[Batch, ...] = ()

    def __add__(self, other: "Change") -> "Change":
        return Change(
            self.scripts + other.scripts,
            self.rewrites + other.rewrites,
            self.cursors + other.cursors,
            self.batches + other.batches,
        )

    @property
    def sql(self) -> str:
        parts = [*self.scripts, *(each.new for each in self.rewrites)]
        parts += [each.sql for each in self.cursors]
        parts += [f"BEGIN IMMEDIATE; {each.writes}; COMMIT" for each in self.batches]
        return parts[0] if len(parts) == 1 else ";\n".join(map(without_comments, parts))

    @property
    def kind(self) -> str:
        parts = {
            "sql": self.scripts,
            "rewrite": self.rewrites,
            "cursor": self.cursors,
            "transaction": self.batches,
        }
        return ", ".join(name for name, part in parts.items() if part)

    @property
    def replaces(self) -> str | None:
        """What `sql` takes the place of in the program."""
        parts = [*(each.old for each in self.rewrites), *(each.recorded for each in self.cursors)]
        return ";\n".join([*parts, *(each.writes for each in self.batches)]) or None

    @cached_property
    def statements(self) -> list[str]:
        pieces = (piece for script in self.scripts for piece in split_script(script))
        return [bare for piece in pieces if (bare := without_comments(piece))]

    @cached_property
    def dropped(self) -> set[str]:
        return {name for verb, name, _ in map(index_in, self.statements) if verb == "DROP"}

    @cached_property
    def pragmas(self) -> set[str]:
        return set(map(pragma_set_by, self.statements)) - {""}

    @property
    def only_adds_plans(self) -> bool:
        return not self.rewrites and all(
            index_in(each)[0] == "CREATE" or verb_of(each) == "ANALYZE" for each in self.statements
        )

    @property
    def only_changes_plans(self) -> bool:
        return not self.rewrites and all(
            index_in(each)[0] or verb_of(each) == "ANALYZE" for each in self.statements
        )

    def overrules(self, shape: str) -> bool:
        """Whether a statement of the program's would undo it, and so is left out."""
        return index_in(shape)[1] in self.dropped or pragma_set_by(shape) in self.pragmas


def _trigger_in(sql: str) -> tuple[str, str]:
    """`CREATE` or `DROP` and the trigger's folded name, or else nothing."""
    verb, kind, *rest = opening(sql, 5)
    if kind != "TRIGGER":
        return "", ""
    names = [folded(token.name) for token in tokens(sql)]
    return verb, "".join(names[rest.index("EXISTS") + 3 if "EXISTS" in rest else 2 :][:1])


def quoted(sql: str) -> str:
    return sql if len(sql) <= _LONGEST_QUOTE else f"{sql[:_LONGEST_QUOTE]}…"


class Unusable(InputError):
    """A change that SQLite refuses."""


@dataclass
class _Database:
    schema: object = None  # as we left it
    analysed_pages: int = 0
    done: set[str] = field(default_factory=set)


class Maker:
    """Makes a change in a replay, where the program may make its tables late, or again."""

    def __init__(self, change: Change) -> None:
        self._statements = [
            each for each in change.statements if pragma_set_by(each) not in UNPRICED_PRAGMAS
        ]
        self._databases: defaultdict[str, _Database] = defaultdict(_Database)
        self._errors: dict[str, sqlite3.Error] = {}
        self._made: set[str] = set()
        # A trigger that is replaced waits for the program to make it, each time that it does.
        triggers = {sql: _trigger_in(sql) for sql in self._statements}
        self._replacing = {
            sql: name
            for sql, (_, name) in triggers.items()
            if {("DROP", name), ("CREATE", name)} <= {*triggers.values()}
        }
        self.met_no_rows = {e for e in self._statements if verb_of(e) in ("DELETE", "UPDATE")}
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
            triggers = {name for (name,) in ask(db, _TRIGGERS)} if self._replacing else set()
            for sql in self._statements:
                if sql in self._replacing:
                    if has_changed and self._replacing[sql] in triggers:
                        self._try(db, sql)
                elif verb_of(sql) == "ANALYZE" or sql.upper().split() == ["PRAGMA", "OPTIMIZE"]:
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
            raise Unusable(f"the change `{quoted(shown)}`: {cause}")

    def _try(self, db: sqlite3.Connection, sql: str) -> bool:
        try:
            if index_in(sql)[0] == "DROP":
                self.tables |= {
                    folded(table) for (table,) in ask(db, _TABLE_OF, [index_in(sql)[1]])
                }
            before = db.total_changes
            for _ in db.execute(numbered(BUILD, sql)):
                pass
            if db.total_changes > before:
                self.met_no_rows.discard(sql)
        except sqlite3.Error as error:
            self._errors[sql] = error
            if isinstance(error, sqlite3.IntegrityError):  # having held on other data is no excuse
                self._made.discard(sql)
            return False
        self._made.add(sql)
        return True
