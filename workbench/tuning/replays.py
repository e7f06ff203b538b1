"""One replay of a tape, with a change or without, and what it cost and answered."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from workbench.errors import InputError
from workbench.files import scratch_directory
from workbench.probes.sqlite.library import library
from workbench.probes.sqlite.portable import HIDDEN
from workbench.tuning.change import Change
from workbench.tuning.clock import vfs_with_clock
from workbench.tuning.costs import Costs, Totals, total_of
from workbench.tuning.making import LONGEST_QUOTE, Maker, Unusable
from workbench.tuning.masking import Masker
from workbench.tuning.meter import Tally
from workbench.tuning.player import Player, Visitor
from workbench.tuning.safety import Schema
from workbench.tuning.sqltext import is_empty
from workbench.tuning.stage import Stage
from workbench.tuning.stopping import Stopper
from workbench.tuning.tape import BUILD, INNER, UNCOUNTED, Do, Step, Tape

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
