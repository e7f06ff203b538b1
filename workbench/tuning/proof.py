"""What replays show: what a change cost, whether it altered anything, and what they missed."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

from workbench.base.errors import InputError
from workbench.base.text import counted
from workbench.probes.python.portable import HIDDEN
from workbench.sqlite.plan import QueryPlan
from workbench.sqlite.statements import has_words
from workbench.sqlite.text import folded, mentions, tokens
from workbench.tuning.change import Change
from workbench.tuning.costs import Costs, Totals, total_of
from workbench.tuning.meters import (
    Tally,
)
from workbench.tuning.prepared import INNER, PreparedRecording, Statement
from workbench.tuning.replays import Outcome
from workbench.tuning.safety import risks_of
from workbench.tuning.triggers import judge_triggers

_ONLY_WHAT_RAN = (
    "A recording shows only what it ran. Other code may read or write more than this did."
)
_PAGE_READS = (
    "The overall cost uses page reads instead, with SQLite's cache turned off. They are fewer "
    "where one transaction writes a page many times."
)
_NO_PAGES = (
    "The overall cost leaves pages out, so it flatters an index that finds many rows, and misses "
    "what a narrower one saves."
)
_ON_A_REAL_FILE = (
    "Reads were priced on a copy of the database that was given, with the recorded values, which "
    "may match other rows there. Writes were priced on the recording's own databases."
)
_MET_NO_ROWS = (
    "Its DELETE or UPDATE met no row, so the replay cannot tell what that would lose. A change is "
    "made as soon as its tables exist, and the program may fill them later."
)
_SLOWER, _MUCH_CHEAPER = 1.5, 0.5  # times a statement's steps
_ENFORCING_PRAGMAS = (
    *("foreign_keys", "ignore_check_constraints", "recursive_triggers", "writable_schema"),
    *("max_page_count", "case_sensitive_like"),
)


@dataclass(frozen=True)
class NotReplayed:
    statement: str
    calls: int
    reason: str


def not_replayed(prepared: PreparedRecording, base: Outcome) -> list[NotReplayed]:
    pairs = list(zip(prepared.statements, base.tallies, strict=True))[INNER + 1 :]
    found = [
        NotReplayed(statement.name, tally.calls, reason)
        for statement, tally in pairs
        if (reason := _reason(statement, tally))
    ]
    real = [tally for each, tally in pairs if each.part == "real" and not each.is_about_the_schema]
    if real and all(tally.failures >= tally.calls for tally in real):
        raise InputError(f"no recorded read runs on the database given: {real[0].error}")
    if not any(
        tally.calls > tally.failures for each, tally in pairs if not each.is_about_the_schema
    ):
        cause = found[0].reason if found else "it holds no statement on any table"
        raise InputError(f"{prepared.recording.folder}: nothing in it can be replayed: {cause}")
    return found


def setup_in(prepared: PreparedRecording, base: Outcome) -> Totals | None:
    pairs = zip(prepared.statements, base.tallies, strict=True)
    costs = [tally.costs() for statement, tally in pairs if statement.part == "setup"]
    return total_of(costs, 0) if costs else None


def remarks_on(prepared: PreparedRecording, totals: Totals) -> list[str]:
    manifest = prepared.recording.manifest
    remarks = [f"Missing from the recording: {gap}" for gap in manifest["gaps"]]
    remarks += [f"Missing from the recording: {gap} ({n:,}×)." for gap, n in prepared.gaps.items()]
    theirs = manifest["environment"].get("sqlite", sqlite3.sqlite_version)
    if theirs != sqlite3.sqlite_version:
        ours = f"was replayed on {sqlite3.sqlite_version}, whose plans may differ"
        remarks.append(f"It ran on SQLite {theirs} and {ours}.")
    if totals.pages_touched is None:
        instead = _NO_PAGES if totals.page_reads is None else _PAGE_READS
        remarks.append(f"Pages touched were not seen: {HIDDEN}. {instead}")
    if prepared.in_memory:
        remarks.append("Writes to a database in memory were charged no WAL bytes.")
    if any(statement.part == "real" for statement in prepared.statements):
        remarks.append(_ON_A_REAL_FILE)
    return [*remarks, _ONLY_WHAT_RAN]


def _reason(statement: Statement, tally: Tally) -> str:
    reasons = [f"used {each}" for each in sorted({*tally.stand_ins, statement.stands_in} - {""})]
    if tally.failures:
        reasons.append(f"failed {counted(tally.failures, 'time')}: {tally.error}")
    elif tally.rows != statement.rows and not (
        statement.is_about_the_schema or statement.part == "real"
    ):
        reasons.append(
            f"gave {counted(tally.rows, 'row')}, where the program read {statement.rows:,}"
        )
    return "; ".join(reasons)


@dataclass(frozen=True)
class Moved:
    """A statement whose cost or plan a change moved."""

    statement: str
    caller: str
    before: Costs
    after: Costs
    plan_before: tuple[str, ...]
    plan_after: tuple[str, ...]


@dataclass(frozen=True)
class Proof:
    sql: str
    identical: bool | None  # None: nothing was seen to differ, but not enough was seen
    recommended: bool
    before: Totals
    after: Totals
    build: Costs  # of making the change, which is paid once and is in neither total
    statements: tuple[Moved, ...]
    altered: tuple[str, ...]  # statements that answered otherwise, and tables that ended otherwise
    reordered: tuple[str, ...]  # the same rows, in another order that was not asked for
    unchecked: tuple[str, ...]
    risks: tuple[str, ...]  # what it could break in code that was not recorded
    replaces: str | None  # what `sql` takes the place of in the program, if it is a rewrite
    hides_values: bool = False  # whether either has `{value}` in the place of one
    kind: str = "sql"  # for the database; or in the program a rewrite, a cursor or a transaction
    notes: tuple[str, ...] = ()  # what to know in making it


def prove(prepared: PreparedRecording, base: Outcome, changed: Outcome) -> Proof:
    change = changed.change
    moved, altered, reordered, unchecked = [], list[str](), list[str](), []
    for statement, old, new in _side_by_side(prepared, base, changed):
        if statement.is_priced and (old.costs(), old.plan) != (new.costs(), new.plan):
            costs = old.costs(), new.costs()
            moved.append(Moved(statement.name, statement.caller, *costs, old.plan, new.plan))
        if new.is_left_out or (statement.is_about_the_schema and not new.is_replaced):
            continue
        if new.failures > old.failures and not new.is_guessed:
            altered.append(statement.name)
        elif change.batches and statement.commits_for is not None:  # of which there are fewer
            continue
        elif old.columns != new.columns and new.calls and not (old.failures or new.failures):
            altered.append(f"the column names of {statement.name}")
        elif _is_unsure(statement, old) or _is_unsure(statement, new):
            unchecked.append(statement)
        elif old.unordered != new.unordered:
            altered.append(statement.name)
        elif old.ordered != new.ordered:
            # An index can only change the order of ties. A rewrite can lose the order altogether.
            may_be_lost = new.is_replaced or (change.scripts and not change.only_changes_plans)
            was_asked = has_words(statement.shape, "ORDER", "BY")
            (altered if may_be_lost and was_asked else reordered).append(statement.name)
    unreadable = sorted(base.unreadable | changed.unreadable)
    altered += [
        f"the contents of {table}"
        for table, digest in base.contents.items()
        if table not in unreadable and changed.contents.get(table) != digest
    ]
    is_open = _could_hide_a_difference(changed, unchecked, unreadable)
    identical = False if altered else None if is_open else True
    triggers, misleading = judge_triggers(base.schema, changed.schema), _misleading(base, changed)
    named, judged = prepared.required_indexes, {*triggers, *misleading}
    risks = risks_of(base.schema, changed.schema, named, prepared.functions, judged)
    risks += dict.fromkeys(risk for each in triggers.values() for risk in each)
    risks += _risks_in_the_program(prepared, changed)
    risks += [_MET_NO_ROWS] if changed.met_no_rows else []
    risks += [
        f"PRAGMA {name} changes what other statements do, or which are refused."
        for name in _ENFORCING_PRAGMAS
        if name in change.pragmas
    ]
    return Proof(
        change.sql,
        identical,
        bool(identical) and not risks and changed.totals.beats(base.totals),
        base.totals,
        changed.totals,
        changed.build,
        tuple(sorted(moved, key=lambda each: -abs(each.before.overall - each.after.overall))),
        tuple(dict.fromkeys(altered)),
        tuple(dict.fromkeys(reordered)),
        (*(each.name for each in unchecked), *(f"the contents of {each}" for each in unreadable)),
        tuple(risks),
        change.replaces,
        kind=change.kind,
        notes=tuple(_notes(prepared, change, misleading)),
    )


def is_clear_gain(base: Outcome, changed: Outcome) -> bool:
    """Some statement takes far fewer steps, and none many more."""
    pairs = [(old.steps, new.steps) for old, new in zip(base.priced, changed.priced, strict=True)]
    slows = any(new > old * _SLOWER for old, new in pairs)
    return not slows and any(new < old * _MUCH_CHEAPER for old, new in pairs)


def _misleading(base: Outcome, changed: Outcome) -> list[str]:
    """Dropped indexes that were only walked, by statements that now search another instead."""
    if not (changed.change.dropped and is_clear_gain(base, changed)):
        return []
    misleads: dict[str, bool] = {}
    for old, new in zip(base.tallies, changed.tallies, strict=True):
        was, now = QueryPlan.of(old.plan), QueryPlan.of(new.plan)
        searches = any(e.constraints and e.index not in {"", *was.indexes} for e in now.steps)
        for step in (step for step in was.steps if folded(step.index) in changed.change.dropped):
            is_lookup = any(term.endswith("=?") for term in step.constraints)
            misleads[step.index] = misleads.get(step.index, True) and searches and not is_lookup
    return [name for name in misleads if misleads[name]]


def _risks_in_the_program(prepared: PreparedRecording, changed: Outcome) -> Iterator[str]:
    for cursor in changed.change.cursors:
        yield from cursor.risks
    if changed.jumps:
        yield f"A cursor cannot jump to a page, as {counted(changed.jumps, 'call')} did."
    for batch in changed.change.batches:
        yield from batch.risks
        texts = {prepared.statements[number].shape for number in batch.numbers}
        texts |= {sql for t in changed.schema.every_form() for sql in (t.sql, *t.triggers.values())}
        if any(token.syntax == "ROLLBACK" for sql in texts for token in tokens(sql)):
            yield "A conflict can ROLLBACK, which would undo the earlier writes too."


def _notes(prepared: PreparedRecording, change: Change, misleading: list[str]) -> Iterator[str]:
    def place(number: int) -> str:
        caller = prepared.statements[number].caller
        return f" at {caller}" if caller else ""

    if change.statements == ["ANALYZE"]:
        yield "Run it on real data, and again whenever the tables have grown a lot."
    for name in misleading:
        yield f"{name} misleads the planner. Replace it in the program too, if that creates it."
        yield "First check that no other query needs it without the new leading columns."
    for cursor in change.cursors:
        keys = ", ".join(cursor.keys)
        yield f"A cursor in place of OFFSET{place(cursor.number)}: bind the last row's {keys}."
        yield "Select that too, if need be. The first page leaves the condition out."
        yield from (f"After a row whose {key} is NULL, use OFFSET." for key in cursor.nullable)
    for batch in change.batches:
        writes, runs = sum(run.writes for run in batch.runs), len(batch.runs)
        commits = f"{writes:,} commits become {runs:,}"
        yield f"One transaction round each run of writes{place(min(batch.numbers))}: {commits}."
        yield "Commit before any wait. A crash or a failed COMMIT then loses a whole run."


def _is_unsure(statement: Statement, tally: Tally) -> bool:
    """Whether what it answered in a replay says nothing of what it would answer in the program."""
    return bool(tally.failures or tally.is_guessed or tally.is_random or statement.stands_in)


def _side_by_side(
    prepared: PreparedRecording, base: Outcome, changed: Outcome
) -> Iterator[tuple[Statement, Tally, Tally]]:
    return zip(
        prepared.statements[INNER:], base.tallies[INNER:], changed.tallies[INNER:], strict=True
    )


def _could_hide_a_difference(
    changed: Outcome, unchecked: list[Statement], unreadable: list[str]
) -> bool:
    change = changed.change
    edited = {n for b in change.batches for n in b.numbers} | {c.number for c in change.cursors}
    if any(changed.tallies[number].failures for number in edited):
        return True
    if change.only_adds_plans:  # which constrain nothing, and which no statement can name yet
        return False
    if change.only_changes_plans and changed.indexed:
        return any(mentions(each.shape, table) for each in unchecked for table in changed.indexed)
    return bool(unchecked or unreadable)
