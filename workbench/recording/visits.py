"""Why one statement does far more work than its rows need: an index, OFFSET, a key or a trigger."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from workbench.base.text import counted, some
from workbench.probes.python.collector import StatementTotals
from workbench.probes.python.counts_file import CostlyCall
from workbench.recording.candidates import Index, Planner, candidates_for
from workbench.recording.replica import FAULTS, stay_in_the_copy
from workbench.sqlite.plan import QueryPlan, Step
from workbench.sqlite.schema import Entry, ForeignKey, Schema, Table, read_schema
from workbench.sqlite.statements import DATE_FUNCTIONS, is_name, table_written_by
from workbench.sqlite.text import (
    NOTHING,
    folded,
    identifier,
    mentions,
    split_script,
    tokens,
    verb_of,
)

STEPS_PER_PAGE = 20  # about what one takes in time
_FAR_BEYOND = 3  # times the steps that its rows could need
_LEAST_STEPS, _LEAST_ROWS, _LEAST_PAGES = 300, 100, 10  # of a call. Below, its table is small
_LEAST_CALLS, _LEAST_COUNTS = 2, 10  # if no index would help; and of a count, which needs its rows
_MOST_NAMED = 5
_AGGREGATES = ("count", "sum", "total", "avg", "group_concat", "json_group_array", "GROUP", "OVER")
_PROVE = "`workbench tune` proves it on a recording, with its cost to writes."


class Fault(NamedTuple):
    cause: str
    summary: str
    advice: str
    saving: int  # in VM steps
    evidence: dict[str, Any]
    same_as: str = ""  # shared by those that one fix mends


def needless_visits(
    totals: StatementTotals,
    signs: Counter[str],
    costliest: CostlyCall | None,
    triggers: Mapping[str, StatementTotals],
) -> Iterator[Fault]:
    with closing(_empty_copy(costliest.schema if costliest else ())) as db:
        offset = costliest.offset if costliest else 0
        statement = _Statement(totals, signs, offset, triggers, db, read_schema(db))
        yield from statement.needless_triggers()
        if fault := statement.whole_count() or (costliest and statement.too_many_rows(costliest)):
            yield fault


def _empty_copy(schema: Sequence[str]) -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None)
    db.set_authorizer(stay_in_the_copy)
    for sql in schema:
        _prepared(db, sql, ())
    return db


def _prepared(db: sqlite3.Connection, sql: str, values: Sequence[None]) -> list[Any]:
    """Ours stand in for the program's functions and collations. Empty if SQLite refuses it."""
    for _ in range(10):
        try:
            return db.execute(sql, values).fetchall()
        except FAULTS as fault:
            kind, _, name = str(fault).partition(": ")
            if kind == "no such function":
                db.create_function(name, -1, lambda *_: None, deterministic=True)
            elif kind == "no such collation sequence":
                db.create_collation(name, lambda *_: 0)
            else:
                break
    return []


@dataclass
class _Statement:
    totals: StatementTotals
    signs: Counter[str]
    offset: int
    triggers: Mapping[str, StatementTotals]
    db: sqlite3.Connection
    schema: Schema

    def __post_init__(self) -> None:
        self.sql, self.calls = self.totals.statement.fingerprint, self.totals.statements
        self.plan = QueryPlan.of(self.totals.statement.plan)
        self.values = [None] * sum(token.kind == "parameter" for token in tokens(self.sql))
        self.written = self.schema.relations.get(folded(table_written_by(self.sql)))
        self.rows = self.totals.rows_read + self.signs["rows_changed"]

    @cached_property
    def _one_pass(self) -> int:
        """The length of its program, which is the most that one row needs."""
        program = _prepared(self.db, f"EXPLAIN {self.sql}", self.values)
        return len(program) or 50 + 3 * len([*tokens(self.sql)])

    @property
    def _excess(self) -> int:
        return self.totals.vm_steps - (self.calls + self.rows) * self._one_pass

    def whole_count(self) -> Fault | None:
        pages, scans = self.totals.pages_touched, self.plan.scans
        is_costly = self.calls >= _LEAST_COUNTS and pages >= _LEAST_PAGES * self.calls
        if not (self.totals.statement.counts_a_table and scans and is_costly):
            return None
        table = self._table_of(scans[0])
        return Fault(
            "full-scan",
            f"It counts all of `{table}`, {self.calls:,} times, and so touches {pages:,} pages.",
            "Count once, keep a running total, or test with `EXISTS` if any row will do.",
            pages * STEPS_PER_PAGE,
            {"table": table, "pages_touched": pages},
        )

    def too_many_rows(self, costliest: CostlyCall) -> Fault | None:
        steps = self.totals.vm_steps
        if self._excess < steps - steps / _FAR_BEYOND or steps < _LEAST_STEPS * self.calls:
            return None
        is_skipping = self.offset >= _LEAST_ROWS and (
            costliest.steps <= _FAR_BEYOND * self.offset * self._one_pass
        )
        if is_skipping:
            return self._paging()
        return self._hidden_scan() or self._by_an_index() or self._by_a_trigger() or self._scan()

    def _fault(self, cause: str, table: str, why: str, advice: str, **more: Any) -> Fault:
        scanned, verb = self.signs["scanned_rows"], "change" if self.written else "return"
        work = f"visited {scanned:,} rows in scans" if scanned > self.rows else ""
        work = work or f"took {self.totals.vm_steps:,} VM steps"
        evidence = {"table": table, "vm_steps": self.totals.vm_steps, "rows": self.rows}
        return Fault(
            cause,
            f"In {counted(self.calls, 'call')} it {work}, to {verb} {counted(self.rows, 'row')}. "
            + why,
            advice,
            self._excess + self.totals.pages_touched * STEPS_PER_PAGE,
            evidence | {"scanned_rows": scanned, "plan": list(self.plan.lines), **more},
            more.get("index", ""),
        )

    def _paging(self) -> Fault:
        table = next((self._table_of(each) for each in self._reads), "")
        sorts = " Give that order an index, too." if self.plan.sorts else ""
        return self._fault(
            "offset-paging",
            table,
            f"With `OFFSET`, each page of `{table}` steps over all the rows before it, so a walk "
            "is quadratic, and no index mends that.",
            "Continue from the last row of the page before: order by a unique key, and replace "
            f"`OFFSET` with `WHERE key > ?`.{sorts} `workbench tune` prices the rewrite.",
        )

    def _hidden_scan(self) -> Fault | None:
        bare, mistyped = [], []
        for child, key, is_direct in self._children():
            if not _starts_an_index(child, key.columns):
                bare.append((child.name, key))
            elif is_direct and self._is_scanned_unasked(child):
                mistyped.append((child.name, key))
        if not (keys := bare + mistyped):
            return None
        named = some([f"`{table}({', '.join(key.columns)})`" for table, key in keys], _MOST_NAMED)
        why = f"For each row, SQLite scans the foreign keys that have no usable index: {named}."
        index = "; ".join(_creating(Index(t, tuple(map(identifier, k.columns)))) for t, k in bare)
        advice = [f"`{index}`. {_PROVE}"] if bare else []
        advice += [
            f"Declare `{', '.join(key.columns)}` of `{table}` with the type and the collation of "
            "the key that it refers to."
            for table, key in mistyped
        ]
        return self._fault("foreign-key-scan", keys[0][0], why, " ".join(advice), index=index)

    def _children(self) -> Iterator[tuple[Table, ForeignKey, bool]]:
        """SQLite looks for the children of each row that goes, and for theirs if it cascades."""
        planned = {folded(each.name) for each in self._reads}
        parents = [self.written] if self.written and self.signs["scanned_rows"] else []
        for parent in parents:
            is_direct = parent is self.written
            for child in self.schema.tables.values():
                for key in child.foreign_keys:
                    is_checked = not is_direct or folded(child.name) in planned
                    if is_checked and folded(key.parent) == folded(parent.name):
                        yield child, key, is_direct
                        if key.on_delete == "CASCADE" and child not in parents:
                            parents.append(child)

    def _is_scanned_unasked(self, table: Table) -> bool:
        is_scanned = any(folded(each.name) == folded(table.name) for each in self.plan.scans)
        return is_scanned and not mentions(self.sql, table.name)

    def _by_an_index(self) -> Fault | None:
        with closing(Planner(self.db, with_indexes=True)) as planner:
            now = planner.trial(self.sql, self.values)
            trials = {each: planner.trial(self.sql, self.values, each) for each in self._indexes}
        # A total needs every row that it visits. Only a narrower search can save it work.
        if any(mentions(self.sql, word) for word in _AGGREGATES):
            is_frequent = self.calls >= _LEAST_CALLS
            trials = {k: v for k, v in trials.items() if is_frequent and v.terms > now.terms}
        better = [each for each, t in trials.items() if t.is_used and t.improves_on(now)]
        if not better:
            return None
        best = min(
            better, key=lambda e: (trials[e].scans, -trials[e].terms, trials[e].sorts, len(e.keys))
        )
        steps = (each for each in self._reads if folded(self._table_of(each)) == folded(best.table))
        used = next((each.index for each in steps if each.index), "")
        keys, index = ", ".join(best.keys), _creating(best)
        why = f"`{best.table}` has no index on `{keys}`."
        if used:
            why = f"It reads `{best.table}` by the index `{used}`, but needs one on `{keys}`."
        cause = "wrong-index" if used else "missing-index"
        return self._fault(cause, best.table, why, f"`{index}`. {_PROVE}", index=index)

    def _by_a_trigger(self) -> Fault | None:
        if not self.triggers or self.plan.scans:
            return None
        name = max(self.triggers, key=lambda each: self.triggers[each].pages_touched)
        body = next((_parts_of(e)[1] for e in self.schema.triggers if e.name == name), "")
        indexes = [_creating(each) for each in self._indexes if mentions(body, each.table)]
        is_searching = any(mentions(body, word) for word in ("WHERE", "SELECT"))
        has_a_cause = indexes or self._scans_much or self._searches_text_by_a_column(body)
        if not (is_searching and (has_a_cause or not self.triggers[name].vm_steps)):
            return None  # such as a full-text index, which merges as it grows
        advice = (
            "Let it find its rows by a key, which in a full-text table is `rowid`, and adjust a "
            "total rather than count it again."
        )
        why = f"That is the trigger `{name}`, which fired {self.triggers[name].statements:,} times."
        table = self.written.name if self.written else ""
        advice = f"`{indexes[0]}`. {_PROVE}" if indexes else advice
        return self._fault("trigger-work", table, why, advice, trigger=name)

    def _scan(self) -> Fault | None:
        """One that no index on plain columns would mend."""
        scans = self.plan.scans if self._scans_much else []
        scans = scans or [each for each in self._reads if self._is_all_of_a_text_index(each)]
        is_a_total = any(mentions(self.sql, word) for word in _AGGREGATES)
        is_whole = is_a_total and not mentions(self.sql, "WHERE")
        if not scans or self.calls < (_LEAST_COUNTS if is_whole else _LEAST_CALLS):
            return None
        table = self._table_of(scans[0])
        if scans[0].is_virtual:
            advice = "Its columns have no index. Give each row its source's `rowid`, and use that."
        elif any(mentions(self.sql, word) for word in ("LIKE", "GLOB", "instr")):
            advice = (
                "A pattern that starts with `%` needs a full-text index. One that starts with "
                "text can use an index with `COLLATE NOCASE`; `workbench tune` tries that."
            )
        elif is_a_total:
            advice = "Compute it once, or keep a running total."
        else:
            advice = "`workbench tune` tries indexes on its expressions, and `ANALYZE`."
        return self._fault("full-scan", table, f"It scans all of `{table}` each time.", advice)

    def needless_triggers(self) -> Iterator[Fault]:
        """One that copies columns elsewhere, after an UPDATE that sets none of them."""
        table, assigned = self.written, _assigned_by(self.sql)
        for trigger in table.triggers if table and assigned else ():
            ran, read = self.triggers.get(trigger.name), _columns_read_by(trigger, table)
            if table and ran and read and self._only_copies(trigger):
                if any(folded(column) in assigned for column in read):
                    continue
                columns = ", ".join(map(identifier, read))
                yield Fault(
                    "trigger-work",
                    f"The trigger `{trigger.name}` fired {ran.statements:,} times and touched "
                    f"{ran.pages_touched:,} pages, for an `UPDATE` of `{table.name}` that sets "
                    "none of the columns that it reads.",
                    f"Create it again with `UPDATE OF {columns}`. `workbench tune` proves it on "
                    "a recording.",
                    ran.vm_steps + ran.pages_touched * STEPS_PER_PAGE,
                    {"table": table.name, "trigger": trigger.name, "columns": read},
                    trigger.name,
                )

    def _only_copies(self, trigger: Entry) -> bool:
        """A log of changes, a counter or a time stamp must hear of every update."""
        head, body = _parts_of(trigger)
        if "UPDATE" not in head or "OF" in head or "WHEN" in head:
            return False
        if any(mentions(body, name) for name in (*DATE_FUNCTIONS, "random", "RAISE", "UPDATE")):
            return False
        names = filter(None, map(table_written_by, split_script(body)))
        targets = [self.schema.relations.get(folded(name)) for name in names]
        is_rewriting = mentions(body, "DELETE") or mentions(body, "REPLACE")
        return is_rewriting or all(each and each.kind == "virtual" for each in targets)

    def _is_all_of_a_text_index(self, step: Step) -> bool:
        table = self.schema.relations.get(folded(self._table_of(step)))
        return bool(table and table.module.startswith("FTS") and step.text.endswith("INDEX 0:"))

    def _searches_text_by_a_column(self, script: str) -> bool:
        for sql in split_script(script):
            table = self.schema.relations.get(folded(table_written_by(sql)))
            is_by_key = any(mentions(sql, word) for word in ("rowid", "docid", "MATCH"))
            if table and table.module and verb_of(sql) in ("DELETE", "UPDATE") and not is_by_key:
                return True
        return False

    @property
    def _scans_much(self) -> bool:
        return self.signs["scanned_rows"] >= _LEAST_ROWS * self.calls

    @property
    def _reads(self) -> list[Step]:
        return [each for each in self.plan.steps if each.kind in ("scan", "search")]

    @cached_property
    def _indexes(self) -> list[Index]:
        written = self.written.name if self.written else ""
        with suppress(*FAULTS):
            found = candidates_for(self.db, self.sql, self.values, written, is_page_bound=False)
            return [each[0] for each in found if len(each) == 1 and not each[0].where]
        return []

    def _table_of(self, step: Step) -> str:
        """A plan gives its alias, which may be one inside a view."""
        views = (each.sql for each in self.schema.views.values() if mentions(self.sql, each.name))
        for text in (self.sql, *views):
            words = [each for each in tokens(text) if each.syntax != "AS"]
            for table, alias in pairwise(words):
                found = self.schema.relations.get(folded(table.name))
                if found and is_name(table) and is_name(alias) and alias.is_named(step.name):
                    return found.name
        return step.name


def _creating(index: Index) -> str:
    words = (token.name for key in index.keys for token in tokens(key) if token.kind != "symbol")
    return index.sql("_".join([index.table, "by", *(w.lower() for w in words if w.isidentifier())]))


def _starts_an_index(table: Table, columns: Sequence[str]) -> bool:
    wanted = set(map(folded, columns))
    starts = [each.columns[: len(wanted)] for each in table.indexes if not each.is_partial]
    return any({folded(c or "") for c in each} == wanted for each in [*starts, [table.rowid_alias]])


def _assigned_by(sql: str) -> set[str]:
    """The names before an `=` in an UPDATE's SET, folded. It errs towards more."""
    names, is_setting, depth = set(), False, 0
    for token, after in pairwise([*tokens(sql), NOTHING]):
        depth += (token.syntax == "(") - (token.syntax == ")")
        if token.syntax in ("SET", "WHERE") and not depth:
            is_setting = token.syntax == "SET"
        elif is_setting and is_name(token) and (depth or after.syntax == "="):
            names.add(folded(token.name))
    return names


def _parts_of(trigger: Entry) -> tuple[list[str], str]:
    """The keywords before its BEGIN, and its statements."""
    found = list(tokens(trigger.sql))
    start = next((n for n, each in enumerate(found) if each.syntax == "BEGIN"), 0)
    return [each.syntax for each in found[:start]], trigger.sql[found[start].end :]


def _columns_read_by(trigger: Entry, table: Table | None) -> list[str]:
    """Empty if it reads only the row's key, or reads the table itself."""
    found = list(tokens(body := _parts_of(trigger)[1]))
    if table is None or mentions(body, table.name) or any(each.hidden for each in table.columns):
        return []
    named = {
        folded(column.name)
        for row, dot, column in zip(found, found[1:], found[2:], strict=False)
        if dot.syntax == "." and (row.is_named("NEW") or row.is_named("OLD"))
    }
    if "ROWID" in named and table.rowid_alias:
        named.add(folded(table.rowid_alias))
    read = [each for each in table.columns if folded(each.name) in named]
    return [each.name for each in read] if any(not each.key_position for each in read) else []
