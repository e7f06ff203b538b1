"""Replays with a change and without: what it cost, and whether it altered anything."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from workbench.base.errors import InputError
from workbench.base.files import scratch_directory
from workbench.base.text import counted
from workbench.probes.python.library import library
from workbench.probes.python.portable import HIDDEN
from workbench.sqlite.statements import has_words, is_empty
from workbench.sqlite.stopping import Stopper
from workbench.sqlite.text import mentions
from workbench.tuning.change import LONGEST_QUOTE, Change, Maker, Unusable
from workbench.tuning.costs import Costs, Totals, total_of
from workbench.tuning.masking import Masker
from workbench.tuning.player import Player, Stage, Tally, Visitor, vfs_with_clock
from workbench.tuning.safety import Schema, risks_of
from workbench.tuning.steps import BUILD, INNER, UNCOUNTED, Do, Statement, Step, Tape

# One replay of a tape, with a change or without, and what it cost and answered.

_WITH_SQL = (Do.READ_ALL, Do.READ_SOME, Do.REPEAT, Do.DISCARD, Do.START, Do.EXPLAIN)


@dataclass(frozen=True)
class Outcome:
    change: Change
    tallies: list[Tally]  # by statement number
    contents: dict[str, int]
    unreadable: set[str]  # tables
    indexed: set[str]  # the tables of the indexes that the change makes or drops
    file_bytes: int
    schema: Schema

    @cached_property
    def totals(self) -> Totals:
        return total_of((tally.costs() for tally in self.tallies[INNER:]), self.file_bytes)

    @property
    def build(self) -> Costs:
        return self.tallies[BUILD].costs()


class Replays:
    def __init__(
        self, tape: Tape, stopper: Stopper, bar: Any, masker: Masker, *, compares_everything: bool
    ) -> None:
        if (found := library()) is None:
            raise InputError(f"nothing can be measured, since {HIDDEN}")
        self.tape, self._library, self._stopper, self._bar = tape, found, stopper, bar
        self._masker, self._compares_everything = masker, compares_everything
        self._described = Schema().known
        self._known: dict[Change, Outcome] = {}

    @property
    def count(self) -> int:
        return len(self._known)

    def expect(self, replays: int) -> None:
        """So many more are to come, for all that is known."""
        self._bar.total = self._bar.n + replays * self.tape.steps

    def of(self, change: Change, visit: Visitor | None = None) -> Outcome:
        if visit or change not in self._known:
            self._bar.total = max(self._bar.total or 0, self._bar.n + self.tape.steps)
            outcome = self._play(change, visit)
            self._known.setdefault(change, outcome)
        return self._known[change]

    def _play(self, change: Change, visit: Visitor | None) -> Outcome:
        maker = Maker(change)
        player = Player(self.tape, self._library, maker, self._stopper, visit)
        vfs = vfs_with_clock(self._library, player.stand_ins.now_ms)
        editor = _Editor(self.tape, change, maker, player.tallies)
        schema = Schema(self._described)
        with scratch_directory() as folder:
            stage = Stage(
                self.tape, folder, vfs, self._stopper, compares_everything=self._compares_everything
            )
            player.play(stage, schema, map(editor.edited, self._chunks()))
        self._stopper.check()
        self._masker.names |= schema.names()
        maker.require_made(self._masker)
        editor.require_used(player.last_error, self._masker)
        _charge_commits(self.tape, player.tallies)
        return Outcome(
            change,
            player.tallies,
            stage.contents,
            stage.unreadable,
            maker.tables,
            stage.file_bytes,
            schema,
        )

    def _chunks(self) -> Iterator[list[Step]]:
        for steps in self.tape.chunks():
            yield steps
            self._bar.update(len(steps))


class _Editor:
    """Replaces the statements that a change rewrites, and leaves out those that would undo it."""

    def __init__(self, tape: Tape, change: Change, maker: Maker, tallies: list[Tally]) -> None:
        self._rewrites, self._tallies = change.rewrites, tallies
        self._statements, self._unused = tape.statements, set(change.rewrites)
        self._rewritten = lru_cache(maxsize=2048)(self._rewrite)
        self._left_out: set[int] = set()
        for number, statement in enumerate(tape.statements):
            if change.overrules(statement.shape):
                self._left_out.add(number)
                tallies[number].is_left_out = True
                maker.left_out(statement.shape)

    def edited(self, steps: list[Step]) -> list[Step]:
        return list(map(self._edit, steps)) if self._rewrites or self._left_out else steps

    def require_used(self, error: Exception | None, masker: Masker) -> None:
        for rewrite in self._unused:
            shown = masker.fragment(rewrite.old)[:LONGEST_QUOTE]
            raise Unusable(f"no statement in the recording is or contains `{shown}`")
        if error and any(t.is_replaced and t.failures >= max(t.calls, 1) for t in self._tallies):
            cause = masker.message(error, ";".join(each.new for each in self._rewrites))
            advice = "It must take the same values: a list that is shown as (?) may hold several"
            is_about_values = "values for" in cause or "bindings" in cause
            raise Unusable(f"the rewrite: {cause}" + (f". {advice}" if is_about_values else ""))

    def _edit(self, step: Step) -> Step:
        do, name, number, sql, values, more = step
        if number in self._left_out:
            return int(Do.SKIP), name, number, "", (), None
        if self._rewrites and number > INNER and do in _WITH_SQL:
            if sql := self._rewritten(number, sql):
                return do, name, number, sql, values, more
            return int(Do.SKIP), name, UNCOUNTED, "", (), None
        return step

    def _rewrite(self, number: int, sql: str) -> str:
        """Nothing, if the whole statement is removed."""
        start = sql.index("*/") + 2  # after its number
        text = sql[start:]
        for rewrite in self._rewrites:
            if (new := rewrite.of(text, self._statements[number])) is not None:
                text, self._tallies[number].is_replaced = new, True
                self._unused.discard(rewrite)
        return "" if is_empty(text) else sql[:start] + text


def _charge_commits(tape: Tape, tallies: list[Tally]) -> None:
    """As in the live probe, transaction control is no statement. Only what it writes counts."""
    for number, statement in enumerate(tape.statements):
        if statement.commits_for is not None:
            commit = tallies[number]
            written, commit.wal_bytes = commit.wal_bytes, 0
            commit.calls = commit.steps = commit.pages = 0
            tallies[statement.commits_for].wal_bytes += written


# Where an unchanged replay is not the program's own run, statement by statement.

_ONLY_WHAT_RAN = (
    "A recording shows only what it ran. Other code may read or write more than this did."
)


@dataclass(frozen=True)
class NotReplayed:
    statement: str
    calls: int
    reason: str


def not_replayed(tape: Tape, base: Outcome) -> list[NotReplayed]:
    pairs = list(zip(tape.statements, base.tallies, strict=True))[INNER + 1 :]
    found = [
        NotReplayed(statement.name, tally.calls, reason)
        for statement, tally in pairs
        if (reason := _reason(statement, tally))
    ]
    if not any(
        tally.calls > tally.failures for each, tally in pairs if not each.is_about_the_schema
    ):
        cause = found[0].reason if found else "it holds no statement on any table"
        raise InputError(f"{tape.recording.folder}: nothing in it can be replayed: {cause}")
    return found


def remarks_on(tape: Tape) -> list[str]:
    manifest = tape.recording.manifest
    remarks = [f"Missing from the recording: {gap}" for gap in manifest["gaps"]]
    remarks += [f"Missing from the recording: {gap} ({n:,}×)." for gap, n in tape.gaps.items()]
    theirs = manifest["environment"].get("sqlite", sqlite3.sqlite_version)
    if theirs != sqlite3.sqlite_version:
        ours = f"was replayed on {sqlite3.sqlite_version}, whose plans may differ"
        remarks.append(f"It ran on SQLite {theirs} and {ours}.")
    return [*remarks, _ONLY_WHAT_RAN]


def _reason(statement: Statement, tally: Tally) -> str:
    reasons = [f"used {each}" for each in sorted({*tally.stand_ins, statement.stands_in} - {""})]
    if tally.failures:
        reasons.append(f"failed {counted(tally.failures, 'time')}: {tally.error}")
    elif tally.rows != statement.rows and not statement.is_about_the_schema:
        reasons.append(
            f"gave {counted(tally.rows, 'row')}, where the program read {statement.rows:,}"
        )
    return "; ".join(reasons)


# Two replays side by side: what a change cost, and whether it altered anything.

_ENFORCING_PRAGMAS = (
    *("foreign_keys", "ignore_check_constraints", "recursive_triggers", "writable_schema"),
    *("max_page_count", "case_sensitive_like"),
)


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


def prove(tape: Tape, base: Outcome, changed: Outcome) -> Proof:
    change = changed.change
    moved, altered, reordered, unchecked = [], list[str](), list[str](), []
    for statement, old, new in _side_by_side(tape, base, changed):
        if (old.costs(), old.plan) != (new.costs(), new.plan):
            costs = old.costs(), new.costs()
            moved.append(Moved(statement.name, statement.caller, *costs, old.plan, new.plan))
        if new.is_left_out or (statement.is_about_the_schema and not new.is_replaced):
            continue
        if new.failures > old.failures and not new.is_guessed:
            altered.append(statement.name)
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
    risks = risks_of(base.schema, changed.schema, tape.required_indexes, tape.functions)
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
        tuple(altered),
        tuple(reordered),
        (*(each.name for each in unchecked), *(f"the contents of {each}" for each in unreadable)),
        tuple(risks),
        ";\n".join(each.old for each in change.rewrites) or None,
    )


def _is_unsure(statement: Statement, tally: Tally) -> bool:
    """Whether what it answered in a replay says nothing of what it would answer in the program."""
    return bool(tally.failures or tally.is_guessed or tally.is_random or statement.stands_in)


def _side_by_side(
    tape: Tape, base: Outcome, changed: Outcome
) -> Iterator[tuple[Statement, Tally, Tally]]:
    return zip(tape.statements[INNER:], base.tallies[INNER:], changed.tallies[INNER:], strict=True)


def _could_hide_a_difference(
    changed: Outcome, unchecked: list[Statement], unreadable: list[str]
) -> bool:
    change = changed.change
    if change.only_adds_indexes:  # which constrain nothing, and which no statement can name yet
        return False
    if change.only_changes_plans and changed.indexed:
        return any(mentions(each.shape, table) for each in unchecked for table in changed.indexed)
    return bool(unchecked or unreadable)
