"""Finds runs of writes that commit one by one, and that one transaction could hold.

A run is one connection's writes with nothing between them. A read, a pause, a transaction of
several statements, or one that asks for the lock, shows a unit of work that the program chose.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.recording.call_log import Entry
from workbench.sqlite.statements import WRITING_VERBS
from workbench.sqlite.text import opening

_LEAST_WRITES = 10  # of one statement, in one run
# Where the log has no durations, a commit's own wait for the disk is part of each interval.
_SLOW_MS, _PAUSE_TIMES_USUAL, _LONGEST_PAUSE_MS = 20, 5, 250
_INTERLEAVED = "Another connection worked between these writes, and would wait or miss them."
_FAILED = "Some of these writes failed, and rolling back would lose the others."
_SLOW = (
    f"These writes came over {_SLOW_MS} ms apart. Unless that is the disk, a transaction would "
    "hold the lock across the program's other work."
)


class Run(NamedTuple):
    connection: str
    first: int  # the places of its first and last steps
    last: int
    writes: int


@dataclass(frozen=True)
class Batch:
    """Every run of the same statements."""

    numbers: frozenset[int]
    writes: str  # their text, as it is shown
    commit: int  # the number that its commits are charged to
    runs: tuple[Run, ...]
    risks: tuple[str, ...]


@dataclass
class _OpenRun:
    database: str
    at: int
    waited_ms: int = 0
    counts: Counter[int] = field(default_factory=Counter)  # by statement
    places: dict[int, tuple[int, int]] = field(default_factory=dict)
    is_interrupted: bool = False
    risks: set[str] = field(default_factory=set)

    @property
    def usual_ms(self) -> float:
        return self.waited_ms / max(self.counts.total() - 1, 1)

    def has_paused(self, at: int) -> bool:
        longest = _SLOW_MS + _PAUSE_TIMES_USUAL * self.usual_ms
        return at - self.at > (longest if self.counts.total() > 1 else _LONGEST_PAUSE_MS)


class RunFinder:
    def __init__(self) -> None:
        self.found: dict[frozenset[int], tuple[list[Run], set[str]]] = {}  # with their risks
        self._open: dict[str, _OpenRun] = {}  # by connection
        self._begun: dict[str, tuple[int, int, Entry | None]] = {}  # where, and its one write

    def see(
        self, entry: Entry, database: str, verb: str, number: int, place: int, *, commits: bool
    ) -> None:
        """`commits` is whether it leaves no transaction open, in a database whose commits count."""
        name, is_write = entry["connection"], verb in WRITING_VERBS
        for other, run in self._open.items():
            run.is_interrupted |= other != name and (is_write or run.database == database)
        # What an UPDATE or a DELETE returns is a claim, which must hold before it is acted on.
        is_write &= "cursor" not in entry and (verb in ("INSERT", "REPLACE") or not entry["rows"])
        begun, written, write = self._begun.pop(name, (-1, 0, None))
        if is_write and commits:
            self._add(entry, database, number, place, place)
        elif verb == "BEGIN" and opening(entry["sql"], 2)[1] not in ("IMMEDIATE", "EXCLUSIVE"):
            self._begun[name] = place, 0, None
        elif is_write and begun >= 0 and not write:
            self._begun[name] = begun, number, entry
        elif verb in ("COMMIT", "END") and write and commits and not entry.get("failed"):
            took = entry.get("at", 0) + entry.get("took", 0) - write.get("at", 0)
            self._add({**write, "took": took}, database, written, begun, place)
        else:
            self.end(name)

    def end(self, name: str) -> None:
        run = self._open.pop(name, None)
        if run and (numbers := [n for n, count in run.counts.items() if count >= _LEAST_WRITES]):
            runs, risks = self.found.setdefault(frozenset(numbers), ([], set()))
            firsts, lasts = zip(*(run.places[n] for n in numbers), strict=True)
            runs.append(Run(name, min(firsts), max(lasts), sum(run.counts[n] for n in numbers)))
            risks |= run.risks | ({_SLOW} if run.usual_ms > _SLOW_MS else set())

    def _add(self, entry: Entry, database: str, number: int, first: int, last: int) -> None:
        name, at, is_same_call = entry["connection"], entry.get("at", 0), entry.get("again")
        if (run := self._open.get(name)) and run.is_interrupted and number in run.counts:
            run.risks.add(_INTERLEAVED)
        elif run and (run.is_interrupted or (not is_same_call and run.has_paused(at))):
            self.end(name)
        run = self._open.setdefault(name, _OpenRun(database, at))
        # Within one call, a wait is far likelier to be the disk's.
        run.waited_ms += (at - run.at) // (_PAUSE_TIMES_USUAL if is_same_call else 1)
        run.at = at + entry.get("took", 0)
        run.counts[number] += 1
        run.places[number] = run.places.get(number, (first, last))[0], last
        if entry.get("failed"):
            run.risks.add(_FAILED)
