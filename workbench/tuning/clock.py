"""SQLite's clock, set to the time of the recording, so that `now` is the same in every replay."""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p
from functools import cache
from threading import local

from workbench.probes.sqlite.library import Library

_NAME = b"workbench-replay"
_JULIAN_MS_AT_1970 = 210_866_760_000_000
_CurrentTime = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(c_int64))
_this_thread = local()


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
