"""What answers in a replay for the clock, for chance and for the program's own functions."""

import ctypes
import sqlite3
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from random import Random
from threading import local

from workbench.probes.python.library import Library
from workbench.recording.call_log import Value
from workbench.recording.replica import Replica
from workbench.sqlite.statements import DATE_FUNCTIONS
from workbench.tuning.meters import Tally

DATE_PRAGMAS = {"trusted_schema": 1}  # or a column's default could not call a function of ours
_SAME_AS = {"current_date": "date", "current_time": "time", "current_timestamp": "datetime"}
_NAME = b"workbench-replay"
_JULIAN_MS_AT_1970 = 210_866_760_000_000
_CurrentTime = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(c_int64))
_this_thread = local()


class StandIns:
    """Each notes itself on the statement that is running."""

    def __init__(self, running: Callable[[], Tally]) -> None:
        self._running = running
        self._chance: dict[int, Random] = {}
        self.recorded_ms = 0

    def install(self, replica: Replica) -> None:
        replica.db.create_function("random", 0, self._random)
        replica.db.create_function("randomblob", 1, self._random_blob)
        replica.called = self._called

    def now_ms(self) -> int:
        self._running().stand_ins.add("the recorded time for the clock")
        return self.recorded_ms

    def _called(self, name: str, is_known: bool) -> None:
        tally = self._running()
        tally.stand_ins.add(f"recorded answers for {name}()")
        tally.is_guessed |= not is_known

    def _random(self) -> int:
        return self._seeded("random").getrandbits(64) - 2**63

    def _random_blob(self, size: object) -> bytes:
        wanted = int(size) if isinstance(size, int | float) else 1
        return self._seeded("randomblob").randbytes(max(wanted, 1))

    def _seeded(self, name: str) -> Random:
        """A stream for each statement, so that one whose plan changes disturbs no other."""
        tally = self._running()
        tally.stand_ins.add(f"seeded values for {name}()")
        tally.is_random = True
        if tally.number not in self._chance:
            self._chance[tally.number] = Random(tally.number)
        return self._chance[tally.number]


class DateFunctions:
    """The clock, where no file system can be registered: SQLite's functions, told when `now` is."""

    def __init__(self, now_ms: Callable[[], int]) -> None:
        self._now_ms, self._plain = now_ms, sqlite3.connect(":memory:")

    def install(self, db: sqlite3.Connection) -> None:
        for name in DATE_FUNCTIONS:
            db.create_function(name, -1, partial(self._answer, name), deterministic=True)

    def close(self) -> None:
        self._plain.close()

    def _answer(self, name: str, *given: Value) -> Value:
        values = list(given)
        for place in DATE_FUNCTIONS[name]:
            word = str(values[place]).lower() if place < len(values) else ""
            if place == len(values) or word in ("subsec", "subsecond"):
                values.insert(place, self._now())
            elif word == "now":
                values[place] = self._now()
        call = f"{_SAME_AS.get(name, name)}({', '.join('?' * len(values))})"
        answer: Value = self._plain.execute(f"SELECT {call}", values).fetchone()[0]
        return answer

    def _now(self) -> str:
        now = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=self._now_ms())
        return now.isoformat(timespec="milliseconds")


class _Vfs(ctypes.Structure):
    """`sqlite3_vfs`, version 3."""

    _fields_ = (
        ("sizes", c_int * 3),
        ("next", c_void_p),
        ("name", c_char_p),
        ("data_and_file_methods", c_void_p * 13),
        ("current_time", _CurrentTime),
        ("system_call_methods", c_void_p * 3),
    )


def vfs_with_clock(library: Library, now_ms: Callable[[], int]) -> str:
    """The name of a file system in which this thread's connections ask `now_ms` for the time."""
    _this_thread.now_ms = now_ms
    _registered(library)
    return _NAME.decode()


def _current_time(_vfs: int, answer: "ctypes._Pointer[c_int64]") -> int:
    answer[0] = _JULIAN_MS_AT_1970 + _this_thread.now_ms()
    return 0


@cache
def _registered(library: Library) -> _Vfs:
    vfs = _Vfs.from_buffer_copy(_Vfs.from_address(library.find_vfs(None)))
    vfs.name, vfs.current_time = _NAME, _CurrentTime(_current_time)
    library.register_vfs(ctypes.byref(vfs), 0)
    return vfs
