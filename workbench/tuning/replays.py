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
from workbench.tuning.making import Maker, Unusable
from workbench.tuning.meter import Tally
from workbench.tuning.player import Player, Visitor
from workbench.tuning.stage import Stage
from workbench.tuning.stopping import Stopper
from workbench.tuning.tape import BUILD, INNER, Do, Step, Tape

_WITH_SQL = (Do.READ_ALL, Do.READ_SOME, Do.REPEAT, Do.DISCARD, Do.START, Do.EXPLAIN)


@dataclass(frozen=True)
class Outcome:
    change: Change
    tallies: list[Tally]  # by statement number
    contents: dict[str, int]
    unreadable: set[str]  # tables
    indexed: set[str]  # the tables of the indexes that the change makes or drops
    file_bytes: int

    @cached_property
    def totals(self) -> Totals:
        return total_of((tally.costs() for tally in self.tallies[INNER:]), self.file_bytes)

    @property
    def build(self) -> Costs:
        return self.tallies[BUILD].costs()


class Replays:
    def __init__(self, tape: Tape, stopper: Stopper, bar: Any, *, reads_every_table: bool) -> None:
        if (found := library()) is None:
            raise InputError(f"nothing can be measured, since {HIDDEN}")
        self.tape, self._library, self._stopper, self._bar = tape, found, stopper, bar
        self._reads_every_table = reads_every_table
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
        with scratch_directory() as folder:
            stage = Stage(
                self.tape, folder, vfs, self._stopper, reads_every_table=self._reads_every_table
            )
            player.play(stage, map(editor.edited, self._chunks()))
        self._stopper.check()
        maker.require_made()
        editor.require_used(player.last_error)
        _charge_commits(self.tape, player.tallies)
        return Outcome(
            change,
            player.tallies,
            stage.contents,
            stage.unreadable,
            maker.tables,
            stage.file_bytes,
        )

    def _chunks(self) -> Iterator[list[Step]]:
        for steps in self.tape.chunks():
            yield steps
            self._bar.update(len(steps))


class _Editor:
    """Replaces the statements that a change rewrites, and leaves out those that would undo it."""

    def __init__(self, tape: Tape, change: Change, maker: Maker, tallies: list[Tally]) -> None:
        self._rewrites, self._tallies = change.rewrites, tallies
        self._unused = set(change.rewrites)
        self._rewritten = lru_cache(maxsize=2048)(self._rewrite)
        self._left_out: set[int] = set()
        for number, statement in enumerate(tape.statements):
            if change.overrules(statement.shape):
                self._left_out.add(number)
                tallies[number].is_left_out = True
                maker.left_out(statement.shape)

    def edited(self, steps: list[Step]) -> list[Step]:
        return list(map(self._edit, steps)) if self._rewrites or self._left_out else steps

    def require_used(self, error: str) -> None:
        for rewrite in self._unused:
            raise Unusable(f"no statement in the recording is or contains `{rewrite.old}`")
        if any(each.is_replaced and each.failures >= each.calls for each in self._tallies):
            advice = "It must take the same values: a list that is shown as (?) may hold several"
            is_about_values = "values" in error or "bindings" in error
            raise Unusable(f"the rewrite: {error}" + (f". {advice}" if is_about_values else ""))

    def _edit(self, step: Step) -> Step:
        do, name, number, sql, values, more = step
        if number in self._left_out:
            return int(Do.SKIP), name, number, "", (), None
        if self._rewrites and number > INNER and do in _WITH_SQL:
            return do, name, number, self._rewritten(number, sql), values, more
        return step

    def _rewrite(self, number: int, sql: str) -> str:
        start = sql.index("*/") + 2  # after its number
        text = sql[start:]
        for rewrite in self._rewrites:
            if (new := rewrite.of(text)) is not None:
                text, self._tallies[number].is_replaced = new, True
                self._unused.discard(rewrite)
        return sql[:start] + text


def _charge_commits(tape: Tape, tallies: list[Tally]) -> None:
    """As in the live probe, transaction control is no statement. Only what it writes counts."""
    for number, statement in enumerate(tape.statements):
        if statement.commits_for is not None:
            commit = tallies[number]
            written, commit.wal_bytes = commit.wal_bytes, 0
            commit.calls = commit.steps = commit.pages = 0
            tallies[statement.commits_for].wal_bytes += written
