"""The details of CPython that the probe relies on. Each is checked before it is used."""

import ctypes
import gc
import sqlite3
import sys
from _thread import get_ident
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial, update_wrapper
from types import BuiltinMethodType, CodeType, FunctionType
from typing import Any, TypeVar, cast
from weakref import ref

Method = Callable[..., Any]
T = TypeVar("T")
F = TypeVar("F", bound=Method)

_WORD = ctypes.sizeof(ctypes.c_void_p)
_IMMUTABLE, _FLAGS_OFFSET = 1 << 8, object.__basicsize__ + 19 * _WORD
with closing(sqlite3.connect(":memory:")) as _scratch:
    _STATEMENT = type(_scratch(""))


def _word_at(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def handle_of(connection: sqlite3.Connection) -> int:
    """SQLite's own pointer, which is the object's first field. 0 once it is closed."""
    return _word_at(id(connection) + object.__basicsize__)


def statement_held_by(cursor: sqlite3.Cursor) -> object:
    """Python's own object, which keeps SQLite's alive."""
    return gc.get_referents(cursor)[-1]


def statement_of(cursor: sqlite3.Cursor) -> int:
    """SQLite's pointer to the statement that has rows left for it, or 0."""
    held = statement_held_by(cursor)
    return _word_at(id(held) + object.__basicsize__) if type(held) is _STATEMENT else 0


def cursors_of(connection: sqlite3.Connection) -> list[sqlite3.Cursor]:
    """It keeps a list of weak references to them."""
    lists = (each for each in gc.get_referents(connection) if type(each) is list)
    alive = (each() for references in lists for each in references if type(each) is ref)
    return [each for each in alive if each is not None and issubclass(type(each), sqlite3.Cursor)]


@cache
def stored_methods() -> frozenset[tuple[int, str]]:
    """Methods that were looked up before they were wrapped: each one's connection's `id`, and its
    name. No new one can appear while the wrappers are in place.
    """
    return frozenset(
        (id(getattr(each.__self__, "connection", each.__self__)), each.__name__)
        for each in gc.get_objects()
        if type(each) is BuiltinMethodType
        and issubclass(type(each.__self__), sqlite3.Cursor | sqlite3.Connection)
    )


def connection_at(address: int) -> sqlite3.Connection:
    """A connection takes no weak reference, and a strong one would keep its transaction open."""
    connection: sqlite3.Connection = ctypes.cast(address, ctypes.py_object).value
    return connection


class Patches(ExitStack):
    """Methods and functions that are replaced for a while. Closing it puts every original back."""

    def wrap(self, owner: object, name: str, wrapper_of: Callable[[Method], Method]) -> None:
        original = vars(owner)[name]
        _set_attribute(owner, name, update_wrapper(wrapper_of(original), original))
        self.callback(_set_attribute, owner, name, original)


def _set_attribute(owner: object, name: str, value: object) -> None:
    """Like `setattr`, on a type written in C too."""
    if not isinstance(owner, type) or not owner.__flags__ & _IMMUTABLE:
        return setattr(owner, name, value)
    flags = ctypes.c_ulong.from_address(id(owner) + _FLAGS_OFFSET)
    if flags.value != owner.__flags__:
        raise TypeError(f"this Python does not let {owner.__name__} be watched")
    flags.value &= ~_IMMUTABLE
    try:
        setattr(owner, name, value)
    finally:
        flags.value |= _IMMUTABLE


def after_import(modules: Collection[str], act: Callable[[str], None], patches: Patches) -> None:
    """`act` hears of each of these once it has been imported, or at once if it has."""
    for module in sys.modules.keys() & set(modules):
        act(module)
    sys.meta_path.insert(0, finder := _AfterImport(modules, act))
    patches.callback(finder.uninstall)


class _AfterImport:
    def __init__(self, modules: Collection[str], act: Callable[[str], None]) -> None:
        self._modules, self._act = modules, act

    def uninstall(self) -> None:
        sys.meta_path[:] = [each for each in sys.meta_path if each is not self]

    def find_spec(self, name: str, *place: Any) -> Any:
        if name not in self._modules:
            return None
        others = [each for each in sys.meta_path if not isinstance(each, _AfterImport)]
        found = (each.find_spec(name, *place) for each in others if hasattr(each, "find_spec"))
        spec: Any = next(filter(None, found), None)
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_act(module: Any) -> None:
                load(module)
                if module.__name__ == name:
                    self._act(name)

            spec.loader.exec_module = load_and_act
        return spec


class CallbackField:
    """Where a connection keeps a callback, for which `sqlite3` has a setter but no getter."""

    def __init__(self, offset: int) -> None:
        self._offset = offset

    def read(self, address: int) -> Callable[..., object] | None:
        context = _word_at(address + self._offset)
        callback: Any = ctypes.py_object.from_address(context) if context else None
        return None if callback is None else cast(Callable[..., object], callback.value)

    def muting(self, address: int, work: Callable[[], T]) -> T:
        """Its setter would do, but that makes SQLite prepare every statement again."""
        if (own := self.read(address)) is None:
            return work()
        field, own_id = ctypes.c_size_t.from_address(_word_at(address + self._offset)), id(own)
        try:
            field.value = id(_go_on)
            return work()
        finally:
            field.value = own_id


def _go_on(*_: object) -> int:
    return sqlite3.SQLITE_OK


ctypes.pythonapi.Py_IncRef(ctypes.py_object(_go_on))  # for the field that borrows it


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


# `warnings` and `logging` look past any frame whose file has these two words in its name.
_SEEN_THROUGH = "<workbench's probe, passed over like importlib._bootstrap>"
_forward = lambda function, /, *given, **named: function(*given, **named)  # noqa: E731


def seen_through(function: F) -> F:
    """For a function that stands between the program and `sqlite3`, and so on its stack."""
    function.__code__ = function.__code__.replace(co_filename=_SEEN_THROUGH)
    return function


def from_the_programs_line(function: Method) -> Method:
    """A warning from C names the innermost frame, whatever its file. So this makes one."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename == _SEEN_THROUGH:
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno or 0
    code = _forward.__code__.replace(co_filename=file, co_firstlineno=line, co_name=_SEEN_THROUGH)
    return partial(FunctionType(code, frame.f_globals), function)


def leave_traceback(error: BaseException) -> None:
    """Call it before a bare `raise`, which adds no frame."""
    step = error.__traceback__
    while step and _SEEN_THROUGH in ((code := step.tb_frame.f_code).co_filename, code.co_name):
        step = step.tb_next
    BaseException.with_traceback(error, step)


# Ctrl-C, or whatever a signal's handler raises, often lands in a callback from C, which cannot
# raise it. It waits here, by thread, until the wrapper around that call into C can.
swallowed: dict[int, BaseException] = {}
_callbacks: set[CodeType] = set()


def called_from_c(callback: F) -> F:
    _callbacks.add(callback.__code__)
    return callback


def raise_swallowed() -> None:
    if (error := swallowed.pop(get_ident(), None)) is not None:
        raise error


@contextmanager
def keeping_swallowed() -> Iterator[None]:
    # A `try` in the callback is not enough: Python checks for signals before its first line.
    def hook(unraisable: "sys.UnraisableHookArgs") -> None:
        error, trace = unraisable.exc_value, unraisable.exc_traceback
        if error is None or trace is None or trace.tb_frame.f_code not in _callbacks:
            earlier(unraisable)
        else:
            swallowed[get_ident()] = error

    earlier, sys.unraisablehook = sys.unraisablehook, hook
    try:
        yield
    finally:
        if sys.unraisablehook is hook:
            sys.unraisablehook = earlier
    raise_swallowed()
