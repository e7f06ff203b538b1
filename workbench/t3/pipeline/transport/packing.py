"""A lossless form of JSON that is itself plain JSON, and says nothing twice.

A value becomes a row: its shape, then a cell for each leaf. A shape lists an object's keys, with
`[key, shape]` for an object within, and is null for any other value. It is spelled out once, and
numbered from then on. A cell is read against the same cell in the last row of that shape:

    0                  the same again; left out at the end of a row
    -n                 that number plus n
    n                  the nth most recent short string
    [k, text, …]       by turns, k code points of that string in their places, and new text
    [k, suffix, n]     the first k code points of the nth most recent long text, then the suffix
    [number]           a number
    {"rows": […]}      a list, with a row for each item
    anything else      itself

Both ends keep the same bounded memory for as long as a body or a stream lasts.
"""

import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

from workbench.t3.pipeline.transport.javascript import MAX_SAFE_INTEGER, Json, paired

KEY = "packed"
_SHAPES, _SHORT_STRINGS, _LONG_TEXTS = 1024, 999, 8
_SHORT = range(4, 200)  # a shorter string costs no more than its number
_WORTH_SHARING = 6
_SHARED_RUN = re.compile(b"\x01{%d,}" % _WORTH_SHARING)

Shape = tuple[Any, ...] | None


class Packed:
    """Marks a wire design whose bodies and streams travel packed."""


def as_sent(wire: object, body: Json) -> Json:
    return Packer().pack([body]) if isinstance(wire, Packed) else body


def is_packed(value: object) -> bool:
    return isinstance(value, dict) and value.keys() == {KEY}


class _Memory:
    def __init__(self) -> None:
        self._numbers: dict[Shape, int] = {}
        self._last_rows: list[tuple[Shape, dict[int, Any]]] = []
        self._strings: deque[str] = deque(maxlen=_SHORT_STRINGS)
        self._texts: deque[str] = deque(maxlen=_LONG_TEXTS)

    def _learn(self, shape: Shape) -> int:
        if len(self._numbers) == _SHAPES:
            self._numbers, self._last_rows = {}, []
        self._numbers[shape] = len(self._last_rows)
        self._last_rows.append((shape, {}))
        return self._numbers[shape]

    def _remember(self, text: str, cell: Any) -> None:
        if type(cell) is int:
            return
        if len(text) in _SHORT:
            self._strings.appendleft(text)
        elif len(text) >= _SHORT.stop:
            # A text that has grown takes the place of its beginning.
            if type(cell) is list and len(cell) == 3 and cell[0] == len(self._texts[cell[2]]):
                del self._texts[cell[2]]
            self._texts.appendleft(text)


class Packer(_Memory):
    def pack(self, values: list[Any]) -> Json:
        return {KEY: [self._row(value) for value in values]}

    def _row(self, value: object) -> list[Any]:
        leaves: list[Any] = []
        shape = _flatten(value, leaves)
        known = self._numbers.get(shape)
        number = self._learn(shape) if known is None else known
        _, last = self._last_rows[number]
        row: list[Any] = [_as_lists(shape) if known is None else known]
        for slot, leaf in enumerate(leaves):
            if isinstance(leaf, list):
                row.append({"rows": [self._row(item) for item in leaf]} if leaf else [])
                continue
            if isinstance(leaf, str) and not leaf.isascii():
                leaf = paired(leaf)  # as the other end will read it
            row.append(cell := self._cell(leaf, last.get(slot)))
            last[slot] = leaf
            if isinstance(leaf, str):
                self._remember(leaf, cell)
        while len(row) > 1 and type(row[-1]) is int and row[-1] == 0:
            row.pop()
        return row

    def _cell(self, leaf: Any, last: Any) -> Any:
        if type(leaf) is type(last) and leaf == last:
            return 0
        if isinstance(leaf, str):
            return self._string(leaf, last if isinstance(last, str) else "")
        if type(leaf) is type(last) is int and 0 <= last < leaf < MAX_SAFE_INTEGER:
            return last - leaf
        return leaf if leaf is None or isinstance(leaf, bool) else [leaf]

    def _string(self, text: str, last: str) -> Any:
        if len(text) in _SHORT and text in self._strings:
            return self._strings.index(text) + 1
        shared = _shared(text, last)
        if len(text) >= _SHORT.stop and self._texts:
            most, back = max((_shared(text, each), -n) for n, each in enumerate(self._texts))
            if most >= max(shared, _SHORT.stop):
                return [most, text[most:], -back]
        if shared < _WORTH_SHARING:
            return text
        return _patch(text, last) if len(text) in _SHORT else [shared, text[shared:]]


class Unpacker(_Memory):
    def unpack(self, packed: Json) -> list[Any]:
        return [self._value(row) for row in packed[KEY]]

    def _value(self, row: list[Any]) -> Any:
        number = row[0] if type(row[0]) is int else self._learn(_as_tuples(row[0]))
        shape, last = self._last_rows[number]
        return _fill(shape, self._leaves(chain(row[1:], repeat(0)), last))

    def _leaves(self, cells: Iterator[Any], last: dict[int, Any]) -> Iterator[Any]:
        for slot, cell in enumerate(cells):
            if isinstance(cell, dict) or cell == []:
                yield [self._value(item) for item in (cell["rows"] if cell else ())]
                continue
            last[slot] = leaf = self._leaf(cell, last.get(slot))
            if isinstance(leaf, str):
                self._remember(leaf, cell)
            yield leaf

    def _leaf(self, cell: Any, last: Any) -> Any:
        if type(cell) is int:
            return last if cell == 0 else last - cell if cell < 0 else self._strings[cell - 1]
        match cell:
            case [number]:
                return number
            case [shared, suffix, back]:
                return self._texts[back][:shared] + suffix
            case list():
                text = ""
                for kept, new in zip(cell[::2], cell[1::2], strict=True):
                    text += last[len(text) : len(text) + kept] + new
                return text
        return cell


def _shared(text: str, other: str) -> int:
    if text.startswith(other):
        return len(other)
    return next((n for n, (a, b) in enumerate(zip(text, other, strict=False)) if a != b), len(text))


def _patch(text: str, last: str) -> list[int | str]:
    """For a string that starts like the last one. Ids often differ only in a counter and a tail."""
    runs = [run.span() for run in _SHARED_RUN.finditer(bytes(map(str.__eq__, text, last)))]
    ends = [start for start, _ in runs[1:]] + [len(text)]
    pairs = zip(runs, ends, strict=True)
    return [part for (start, stop), end in pairs for part in (stop - start, text[stop:end])]


def _flatten(value: object, leaves: list[Any]) -> Shape:
    if not isinstance(value, dict):
        leaves.append(value)
        return None
    members = ((key, _flatten(child, leaves)) for key, child in value.items())
    return tuple(key if inner is None else (key, inner) for key, inner in members)


def _fill(shape: Shape, leaves: Iterator[Any]) -> Any:
    if shape is None:
        return next(leaves)
    members = ((each, None) if isinstance(each, str) else each for each in shape)
    return {key: _fill(inner, leaves) for key, inner in members}


def _as_lists(value: Any) -> Any:
    return list(map(_as_lists, value)) if isinstance(value, tuple) else value


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
