"""The details of CPython that the probe relies on. Each is checked before it is used."""

import ctypes
import gc
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import cache
from types import BuiltinMethodType
from typing import Any, cast

_WORD = ctypes.sizeof(ctypes.c_void_p)
_IMMUTABLE, _FLAGS_OFFSET = 1 << 8, object.__basicsize__ + 19 * _WORD
with closing(sqlite3.connect(":memory:")) as _scratch:
    _STATEMENT = type(_scratch(""))


def _word_at(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def handle_of(connection: sqlite3.Connection) -> int:
    """SQLite's own pointer, which is the object's first field. 0 once it is closed."""
    return _word_at(id(connection) + object.__basicsize__)


def statement_of(cursor: sqlite3.Cursor) -> int:
    """SQLite's pointer to the statement that has rows left for it, or 0."""
    held = gc.get_referents(cursor)[-1]
    return _word_at(id(held) + object.__basicsize__) if type(held) is _STATEMENT else 0


@cache
def stored_methods() -> frozenset[tuple[int, str]]:
    """Methods that were looked up before they were wrapped: each one's connection's `id`, and its
    name. No new one can appear while the wrappers are in place.
    """
    return frozenset(
        (id(getattr(each.__self__, "connection", each.__self__)), each.__name__)
        for each in gc.get_objects()
        if type(each) is BuiltinMethodType
        and isinstance(each.__self__, sqlite3.Cursor | sqlite3.Connection)
    )


def connection_at(address: int) -> sqlite3.Connection:
    """A connection takes no weak reference, and a strong one would keep its transaction open."""
    connection: sqlite3.Connection = ctypes.cast(address, ctypes.py_object).value
    return connection


def set_attribute(owner: type, name: str, value: object) -> None:
    """Like `setattr`, on a type written in C too."""
    if not owner.__flags__ & _IMMUTABLE:
        return setattr(owner, name, value)
    flags = ctypes.c_ulong.from_address(id(owner) + _FLAGS_OFFSET)
    if flags.value != owner.__flags__:
        raise TypeError(f"this Python does not let {owner.__name__} be watched")
    flags.value &= ~_IMMUTABLE
    try:
        setattr(owner, name, value)
    finally:
        flags.value |= _IMMUTABLE


class CallbackField:
    """Where a connection keeps a callback, for which `sqlite3` has a setter but no getter."""

    def __init__(self, offset: int) -> None:
        self._offset = offset

    def read(self, address: int) -> Callable[..., object] | None:
        context = _word_at(address + self._offset)
        callback: Any = ctypes.py_object.from_address(context) if context else None
        return None if callback is None else cast(Callable[..., object], callback.value)


@cache
def callback_field(setter: str, *arguments: int) -> CallbackField | None:
    """Found by setting a callback on a scratch connection, and seeing which field changes."""
    with closing(sqlite3.connect(":memory:")) as scratch:
        offsets = range(object.__basicsize__, type(scratch).__basicsize__, _WORD)
        empty = [offset for offset in offsets if not _word_at(id(scratch) + offset)]
        getattr(scratch, setter)(bool, *arguments)
        for offset in empty:
            if (context := _word_at(id(scratch) + offset)) and _word_at(context) == id(bool):
                return CallbackField(offset)
    return None
