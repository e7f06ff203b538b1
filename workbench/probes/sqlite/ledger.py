"""Totals by statement, in a file mapped into memory: they outlive a process that is killed.

Each process has two files in the folder. `.counts` is an array of slots, and `.jsonl` says which
statement each slot is for, and what could not be seen.
"""

import ctypes
import io
import mmap
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from json import dumps, loads
from pathlib import Path
from threading import RLock

from workbench.probes.sqlite.other_drivers import why_unseen
from workbench.probes.sqlite.sink import METRICS, Sink
from workbench.probes.sqlite.statements import StatementInfo
from workbench.probes.sqlite.totals import StatementTotals, merged

_open = io.FileIO  # taken now, like `dumps`, since the program's tests may mock anything
_MOST_SLOTS = 2**15
_OVERFLOW = StatementInfo("(other statements)", (), "")
_RECENT_READS, _LEAST_ROWS = 6, 5


class _Slot(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_int64) for name in (*METRICS, "ended_ns", "per_row_of", "per_row_calls")
    ]


@dataclass(slots=True)
class _Entry:
    index: int
    slot: _Slot
    statement: StatementInfo
    rows_before: int = 0  # its latest call
    followers: dict[int, int] = field(default_factory=dict)  # calls since then, by index


class Ledger(Sink):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self.environment: dict[str, str] = {}  # written with the first statement
        self.start_afresh()

    def start_afresh(self) -> None:
        """A forked child must not add to its parent's files."""
        self._path = str(self._folder / f"{os.getpid()}-{os.urandom(4).hex()}")
        self._counts: mmap.mmap | None = None
        self._entries: dict[str, _Entry] = {}
        self._reads: list[_Entry] = []  # the latest last
        self._told: set[object] = set()
        self._adding = RLock()

    def begin(self, statement: StatementInfo) -> _Slot:
        entry = self._entries.get(statement.fingerprint)
        if entry is None or entry.statement.plan != statement.plan:
            entry = self._add(statement)
        entry.slot.statements += 1
        self._follow(entry)
        return entry.slot

    def miss(self, metrics: Iterable[str], reason: str) -> None:
        self.note("unseen", dict.fromkeys(metrics, reason))

    def other_driver(self, module: str) -> None:
        self.note("driver", module)

    def note(self, key: str, value: object) -> None:
        if (line := dumps({key: value})) not in self._told:
            self._told.add(line)
            self._write(line)

    def ran_during(self, read: StatementInfo, rows: int, calls: Mapping[str, int]) -> None:
        """For a read that is entered after the calls that were made between its rows."""
        parent = self._entries.get(read.fingerprint)
        for entry in (self._entries.get(name) for name in calls if calls[name] == rows):
            if parent and entry and rows >= max(_LEAST_ROWS, entry.slot.per_row_calls):
                entry.slot.per_row_of, entry.slot.per_row_calls = parent.index, rows

    def _follow(self, entry: _Entry) -> None:
        """Notice a statement that runs exactly once for each row of a recent read."""
        slot, reads = entry.slot, self._reads
        for read in reads:
            if read is not entry:
                calls = read.followers[entry.index] = read.followers.get(entry.index, 0) + 1
                if calls >= _LEAST_ROWS:
                    rows = read.slot.rows_read - read.rows_before
                    if calls == rows and calls > slot.per_row_calls:
                        slot.per_row_of, slot.per_row_calls = read.index, calls
                    elif calls > rows == slot.per_row_calls and slot.per_row_of == read.index:
                        slot.per_row_calls = 0  # it only passed that number on its way
        if entry.statement.fingerprint[:4].upper() in ("SELE", "WITH"):
            entry.rows_before, entry.followers = slot.rows_read, {}
            if not reads or reads[-1] is not entry:
                self._reads = [*(each for each in reads if each is not entry), entry][
                    -_RECENT_READS:
                ]

    def _add(self, statement: StatementInfo) -> _Entry:
        with self._adding:
            if statement.fingerprint not in self._entries and len(self._entries) >= _MOST_SLOTS - 1:
                statement = _OVERFLOW
            if (entry := self._entries.get(statement.fingerprint)) is None:
                index = len(self._entries)
                slot = _Slot.from_buffer(self._mapped(), index * ctypes.sizeof(_Slot))
                entry = self._entries[statement.fingerprint] = _Entry(index, slot, statement)
            elif statement is _OVERFLOW:
                return entry
            entry.statement = statement
            self._write(dumps({"slot": entry.index, "statement": asdict(statement)}))
            return entry

    def _mapped(self) -> mmap.mmap:
        if self._counts is None:
            self.note("environment", self.environment)
            size = _MOST_SLOTS * ctypes.sizeof(_Slot)
            try:
                with _open(f"{self._path}.counts", "w+") as file:
                    file.truncate(size)
                    self._counts = mmap.mmap(file.fileno(), size)
            except FileNotFoundError:  # this process has outlived the command that was measured
                self._counts = mmap.mmap(-1, size)
        return self._counts

    def _write(self, line: str) -> None:
        with suppress(FileNotFoundError), _open(f"{self._path}.jsonl", "a") as file:
            file.write(f"{line}\n".encode())


@dataclass
class Accounts:
    """What the ledgers of all of a command's processes hold."""

    totals: list[StatementTotals] = field(default_factory=list)
    unseen: dict[str, str] = field(default_factory=dict)  # why, by metric
    environment: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


def read_ledgers(folder: Path) -> Accounts:
    found, drivers = Accounts(), set()
    for path in sorted(folder.glob("*.jsonl"), key=lambda path: path.stat().st_mtime_ns):
        statements: dict[int, StatementInfo] = {}
        # A line with no end was being written when its process was killed.
        for line in map(loads, path.read_text(encoding="utf-8").split("\n")[:-1]):
            found.unseen |= line.get("unseen", {})
            found.environment |= line.get("environment", {})
            found.remarks += [line["remark"]] if "remark" in line else []
            drivers |= {line["driver"]} if "driver" in line else set()
            if each := line.get("statement"):
                statements[line["slot"]] = StatementInfo(**each | {"plan": tuple(each["plan"])})
        found.totals = merged([*found.totals, *_totals(path.with_suffix(".counts"), statements)])
    if reason := why_unseen(drivers, saw_statements=bool(found.totals)):
        found.unseen |= dict.fromkeys(METRICS, reason)
    return found


def _totals(path: Path, statements: dict[int, StatementInfo]) -> Iterable[StatementTotals]:
    counts = path.read_bytes() if statements else b""
    for index, statement in statements.items():
        slot = _Slot.from_buffer_copy(counts, index * ctypes.sizeof(_Slot))
        totals = StatementTotals(statement, *(getattr(slot, metric) for metric in METRICS))
        if slot.per_row_calls:
            totals.per_row_of = statements[slot.per_row_of].fingerprint
            totals.per_row_calls = slot.per_row_calls
        yield totals
