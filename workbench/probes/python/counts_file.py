"""Totals by statement and caller, in a file mapped into memory: they outlive a killed process.

Each process has two files in the folder. `.counts` is an array of slots, and `.jsonl` says which
statement each slot is for, and what could not be seen. No descriptor is kept open, since the
program may close it and be given its number for a file of its own.
"""

import ctypes
import mmap
import os
import re
from _thread import RLock, get_ident
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from json import dumps, loads
from os import close, open, unlink, write  # now, since the program's tests may mock anything
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from workbench.probes.python.callers import is_coverages, is_the_programs, stack
from workbench.probes.python.collector import (
    METRICS,
    Collector,
    Locked,
    StatementTotals,
    Transaction,
)
from workbench.probes.python.cpython import connection_at, handle_of
from workbench.probes.python.current_test import Test
from workbench.probes.python.library import library
from workbench.probes.python.other_drivers import why_unseen
from workbench.probes.python.statement_info import StatementInfo

INTACT = "intact"  # a file that a probe deletes when it breaks, which works on a full disk too
_APPEND = os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_CHUNK_BYTES, _MOST_SLOTS = 2**16, 2**18
_OVERFLOW = StatementInfo("(other statements)", (), "")
_RECENT_READS, _LEAST_ROWS, _ENOUGH_TO_SKIP_SOME = 6, 5, 10
_TRIGGERED = "\0\0"  # between a statement and the name of a trigger, whose slot is apart
_SMALL_WRITES, _SMALL_ROWS, _BACK_TO_BACK_NS = 10, 50, 20_000_000
_IDLE_NS, _WAIT_NS, _QUICK_STEPS = 250_000_000, 50_000_000, 10_000
# What a slot holds for findings, besides its counts.
_SIGNS = (
    "rows_changed",
    "scanned_rows",  # in whole scans, by its costly calls
    "repeats",  # of a read and its values, with nothing changed in between
    "per_row_calls",  # the most that followed one call of a read, about one for each row
    "unbroken_calls",  # the most with no write transaction between them
    "unbroken_commits",  # the most small ones, back to back, with no read of several rows between
    "transactions",  # that it opened
    "held_ns",
    "longest_hold_ns",
    "longest_idle_ns",
    "idle_holds",  # that were idle for a quarter of a second or more
    "waits",  # in which it was slow to get the lock
    "waited_ns",
    "locked_out",
    "upgrades_refused",
    "file",  # a checksum of its name, or 0 in memory
)


_FIELDS = (*METRICS, *_SIGNS, "ended_ns", "per_row_of")


class _Slot(ctypes.Structure):
    # Of 256 bytes, so that a chunk holds a whole number of them.
    _fields_ = (
        *((name, ctypes.c_int64) for name in _FIELDS),
        ("unused", ctypes.c_int64 * (32 - len(_FIELDS))),
    )


_CHUNK_SLOTS = _CHUNK_BYTES // ctypes.sizeof(_Slot)


@dataclass(slots=True)
class _Entry:
    index: int
    slot: _Slot
    statement: StatementInfo
    is_read: bool
    rows_before: int = 0  # its latest call
    followers: dict[int, int] = field(default_factory=dict)  # calls since then, by index
    calls: tuple[int, int] = (0, 0)  # the number of transactions so far, and its calls since
    commits: tuple[int, int] = (0, 0)  # likewise, in one thread since a read of several rows


def append_line(path: str, line: str) -> None:
    file = open(path, _APPEND, 0o600)
    try:
        _write_whole(file, f"{line}\n".encode())
    finally:
        close(file)


def _write_whole(file: int, data: bytes) -> None:
    while data:
        data = data[write(file, data) :]


def _mapped_chunk(path: str, offset: int) -> "ctypes.Array[_Slot]":
    """Its bytes are written first. On a full disk, touching a hole would kill the process."""
    file, chunk = open(path, _APPEND, 0o600), _Slot * _CHUNK_SLOTS
    try:
        _write_whole(file, bytes(_CHUNK_BYTES))
        if os.name == "nt":
            return chunk.from_buffer(mmap.mmap(file, _CHUNK_BYTES, offset=offset))
        map_file = ctypes.CDLL(None).mmap  # Python's own would keep a descriptor
        map_file.restype = ctypes.c_ssize_t
        access, size = mmap.PROT_READ | mmap.PROT_WRITE, ctypes.c_size_t(_CHUNK_BYTES)
        address = map_file(None, size, access, mmap.MAP_SHARED, file, ctypes.c_long(offset))
        if address == -1:
            raise OSError("the counts could not be mapped")
        return chunk.from_address(address)
    finally:
        close(file)


class CountsFile(Collector):
    caller = staticmethod(stack)
    wants_signs = True

    def __init__(self, folder: Path, intact: Path | None = None, databases: str = "") -> None:
        """`databases` is a pattern for the files that count."""
        super().__init__()
        self._databases = re.compile(databases) if databases else None
        self._folder, self._intact = folder, intact and str(intact)
        self.environment: dict[str, str] = {}  # written with the first statement
        self.start_afresh()

    def start_afresh(self) -> None:
        """A forked child must not add to its parent's files."""
        self._path = f"{self._folder}{os.sep}{os.getpid()}-{os.urandom(4).hex()}"
        self._chunk: ctypes.Array[_Slot] | None = None
        self._entries: dict[tuple[str, str], _Entry] = {}  # by fingerprint and caller
        self._slots: list[_Slot] = []
        self._latest: dict[str, _Entry] = {}  # by fingerprint
        self._reads: list[_Entry] = []  # the latest last
        self._last_read: _Entry | None = None
        self._transactions = self._long_reads = 0
        self._before_the_test: dict[int, bytes] | None = None  # each slot that it has used
        self._told: set[object] = set()
        self._adding = RLock()

    def wants(self, address: int) -> bool:
        if is_coverages():
            return False
        if self._databases is None:
            return True
        if (functions := library()) is None:
            self.miss(METRICS, "this Python hides which file a connection has")
            return False
        handle = handle_of(connection_at(address))
        file = handle and functions.file_name(handle, b"main")
        return bool(self._databases.search(os.fsdecode(file or ":memory:")))

    def end_test(self, test: Test) -> None:
        """Note what each statement has cost since the last call."""
        used, self._before_the_test = self._before_the_test, {}
        if test:
            costs = {}
            for index, before in list((used or {}).items()):
                now, old = self._slots[index], _Slot.from_buffer_copy(before)
                costs[index] = [getattr(now, name) - getattr(old, name) for name in METRICS]
            self._append(dumps({"test": test, "costs": costs}))

    def begin(self, statement: StatementInfo) -> _Slot:
        entry = self._entry(statement)
        entry.slot.statements += 1
        if read := self._last_read:
            self._long_reads += read.slot.rows_read - read.rows_before > 1
        self._last_read = entry if entry.is_read else None
        if entry.is_read:
            self._follow(entry)
        return entry.slot

    def transaction(self, opener: StatementInfo, writer: StatementInfo, it: Transaction) -> None:
        self._transactions += 1
        entry, slot = self._entry(writer), self._entry(opener).slot
        entry.slot.commits += it.is_committed
        entry.slot.wal_bytes += it.wal_bytes
        is_small = it.wal_bytes and it.writes <= _SMALL_WRITES and it.rows <= _SMALL_ROWS
        # A program that takes the lock first, as a queue or a cache does, means each one to count.
        if it.is_committed and is_small and it.pause_ns < _BACK_TO_BACK_NS and opener is writer:
            entry.commits = _one_more(entry.commits, self._long_reads + get_ident())
            entry.slot.unbroken_commits = max(entry.slot.unbroken_commits, entry.commits[1])
        slot.file = _checksum(it.file)
        slot.transactions += 1
        slot.held_ns += it.held_ns
        slot.longest_hold_ns = max(slot.longest_hold_ns, it.held_ns)
        slot.longest_idle_ns = max(slot.longest_idle_ns, it.idle_ns)
        slot.idle_holds += it.is_committed and it.idle_ns >= _IDLE_NS
        if it.first_ns >= _WAIT_NS and it.first_steps < _QUICK_STEPS:
            slot.waits += 1
            slot.waited_ns += it.first_ns

    def failed(self, statement: StatementInfo, locked: Locked | None) -> None:
        slot = self._entry(statement).slot
        slot.failed_statements += 1
        if locked:
            slot.file = _checksum(locked.file)
            slot.locked_out += not locked.was_reading
            slot.upgrades_refused += locked.was_reading

    def add(self, statement: StatementInfo, sign: str, amount: int) -> None:
        slot = self._entry(statement).slot
        setattr(slot, sign, getattr(slot, sign) + amount)

    def triggered(self, statement: StatementInfo, trigger: str, pages: int, steps: int) -> None:
        key = f"{statement.fingerprint}{_TRIGGERED}{trigger}", ""
        slot = (self._entries.get(key) or self._add(StatementInfo(key[0], (), ""))).slot
        slot.statements += 1
        slot.pages_touched += pages
        slot.vm_steps += steps

    def costly(
        self, statement: StatementInfo, steps: int, offset: int, schema: Sequence[str]
    ) -> None:
        if (key := _checksum("".join(schema))) not in self._told:
            self._told.add(key)
            self._append(dumps({"schema": schema, "key": key}))
        self._append(dumps({"costly": [statement.fingerprint, steps, offset, key]}))

    def _entry(self, statement: StatementInfo) -> _Entry:
        entry = self._entries.get((statement.fingerprint, statement.caller))
        if entry is None or (statement.plan and entry.statement.plan != statement.plan):
            entry = self._add(statement)
        if (used := self._before_the_test) is not None and entry.index not in used:
            used[entry.index] = bytes(entry.slot)
        return entry

    def miss(self, metrics: Iterable[str], reason: str) -> None:
        self.note("unseen", dict.fromkeys(metrics, reason))

    def other_driver(self, module: str) -> None:
        self.note("driver", module)

    def note(self, key: str, value: object) -> None:
        if (line := dumps({key: value})) in self._told:
            return
        self._told.add(line)
        self._append(line)

    def _append(self, line: str) -> None:
        try:
            append_line(f"{self._path}.jsonl", line)
        except OSError as error:
            if not self._intact or is_the_programs(error):
                raise
            self.is_stopped = True
            with suppress(OSError):
                unlink(self._intact)  # noqa: PTH108

    def ran_during(self, read: StatementInfo, rows: int, calls: Mapping[str, int]) -> None:
        """For a read that is entered after the calls that were made between its rows."""
        parent = self._latest.get(read.fingerprint)
        for name, count in calls.items():
            entry = self._latest.get(name)
            if parent and entry and _is_per_row(count, rows) and count > entry.slot.per_row_calls:
                entry.slot.per_row_of, entry.slot.per_row_calls = parent.index, count

    def _follow(self, entry: _Entry) -> None:
        """Notice a read that runs in a loop, and one that runs for the rows of a recent read."""
        slot, reads = entry.slot, self._reads
        self._latest[entry.statement.fingerprint] = entry
        entry.calls = _one_more(entry.calls, self._transactions)
        if entry.calls[1] > slot.unbroken_calls:
            slot.unbroken_calls = entry.calls[1]
        for read in reads:
            if read is not entry:
                calls = read.followers[entry.index] = read.followers.get(entry.index, 0) + 1
                if calls >= _LEAST_ROWS:
                    rows = read.slot.rows_read - read.rows_before
                    if calls > slot.per_row_calls and _is_per_row(calls, rows):
                        slot.per_row_of, slot.per_row_calls = read.index, calls
                    elif calls > rows == slot.per_row_calls and slot.per_row_of == read.index:
                        slot.per_row_calls = 0  # it only passed that number on its way
        entry.rows_before, entry.followers = slot.rows_read, {}
        if not reads or reads[-1] is not entry:
            others = [each for each in reads if each is not entry]
            self._reads = [*others, entry][-_RECENT_READS:]

    def _add(self, statement: StatementInfo) -> _Entry:
        with self._adding:
            key = statement.fingerprint, statement.caller
            if key not in self._entries and len(self._entries) >= _MOST_SLOTS - 1:
                statement, key = _OVERFLOW, (_OVERFLOW.fingerprint, "")
            if (entry := self._entries.get(key)) is None:
                index, is_read = len(self._entries), key[0][:4].upper() in ("SELE", "WITH")
                entry = _Entry(index, self._new_slot(index), statement, is_read)
            elif statement is _OVERFLOW:
                return entry
            fields = [*key, statement.plan, statement.counts_a_table]
            append_line(f"{self._path}.jsonl", dumps({"slot": entry.index, "statement": fields}))
            entry.statement, self._entries[key] = statement, entry
            return entry

    def _new_slot(self, index: int) -> _Slot:
        if self._chunk is None or not index % _CHUNK_SLOTS:
            self.note("environment", self.environment)
            self._chunk = _mapped_chunk(f"{self._path}.counts", index * ctypes.sizeof(_Slot))
        self._slots[index:] = [self._chunk[index % _CHUNK_SLOTS]]
        return self._slots[index]


def _one_more(counted: tuple[int, int], stretch: int) -> tuple[int, int]:
    return stretch, counted[1] + 1 if counted[0] == stretch else 1


def _is_per_row(calls: int, rows: int) -> bool:
    """A loop may skip rows, such as those whose key is NULL."""
    least = _LEAST_ROWS if calls == rows else max(_ENOUGH_TO_SKIP_SOME, rows / 2)
    return least <= calls <= rows


def _checksum(text: str) -> int:
    return crc32(text.encode(errors="replace"))


class CostlyCall(NamedTuple):
    steps: int
    offset: int
    schema: tuple[str, ...]  # as it then was. It may hold values, and is never shown


@dataclass
class Counts:
    """What the files of all of a command's processes hold. Each part is of one stack."""

    parts: list[StatementTotals] = field(default_factory=list)
    tests: dict[tuple[str, bool], list[StatementTotals]] = field(default_factory=dict)
    triggers: dict[str, dict[str, StatementTotals]] = field(default_factory=dict)  # by statement
    costliest: dict[str, CostlyCall] = field(default_factory=dict)  # likewise
    unseen: dict[str, str] = field(default_factory=dict)  # why, by metric
    partial: dict[str, str] = field(default_factory=dict)  # why some statements are left out
    environment: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    call_log_fault: str = ""  # why a recording that was asked for is not whole


def read_counts(folder: Path) -> Counts:
    found, drivers, schemas = Counts(), set(), {}
    for path in sorted(folder.glob("*.jsonl"), key=lambda path: path.stat().st_mtime_ns):
        statements: dict[int, StatementInfo] = {}
        # A line with no end was being written when its process was killed, or the disk was full.
        for text in path.read_text(encoding="utf-8").split("\n")[:-1]:
            try:
                line = loads(text)
            except ValueError:
                line = {"unseen": dict.fromkeys(METRICS, "the probe could not write its counts")}
            found.unseen |= line.get("unseen", {})
            found.partial |= line.get("partial", {})
            if "schema" in line:
                schemas[line["key"]] = tuple(line["schema"])
            if "costly" in line:
                fingerprint, steps, offset, key = line["costly"]
                call = CostlyCall(steps, offset, schemas.get(key, ()))
                found.costliest[fingerprint] = max(call, found.costliest.get(fingerprint, call))
            found.environment |= line.get("environment", {})
            found.remarks += [line["remark"]] if "remark" in line else []
            found.call_log_fault = line.get("call_log_fault", found.call_log_fault)
            drivers |= {line["driver"]} if "driver" in line else set()
            if "statement" in line:
                fingerprint, caller, plan, counts = line["statement"]
                statements[line["slot"]] = StatementInfo(fingerprint, tuple(plan), caller, counts)
            if "test" in line:
                found.tests.setdefault(tuple(line["test"]), []).extend(
                    StatementTotals(statements[int(slot)], *costs)
                    for slot, costs in line["costs"].items()
                )
        for part in _totals(path.with_suffix(".counts"), statements):
            fingerprint, _, trigger = part.statement.fingerprint.partition(_TRIGGERED)
            if trigger:
                own = found.triggers.setdefault(fingerprint, {})
                own.setdefault(trigger, StatementTotals(part.statement)).add(part)
            else:
                found.parts.append(part)
    if reason := why_unseen(drivers, saw_statements=bool(found.parts)):
        found.unseen |= dict.fromkeys(METRICS, reason)
    return found


def _totals(path: Path, statements: dict[int, StatementInfo]) -> Iterable[StatementTotals]:
    counts = path.read_bytes() if statements else b""
    for index, statement in statements.items():
        slot = _Slot.from_buffer_copy(counts, index * ctypes.sizeof(_Slot))
        totals = StatementTotals(statement, *(getattr(slot, metric) for metric in METRICS))
        if slot.per_row_calls:
            totals.loops_over = statements[slot.per_row_of].fingerprint
        totals.signs = {name: getattr(slot, name) for name in _SIGNS}
        yield totals
