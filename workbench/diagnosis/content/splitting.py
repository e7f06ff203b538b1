"""Shares one JSON value's bytes out among its paths, and notes which of them were stored before."""

import json
from collections import defaultdict
from json.encoder import encode_basestring, encode_basestring_ascii
from typing import Any, NoReturn

from workbench.diagnosis.content.paths import Node, Paths
from workbench.diagnosis.content.repeats import SHORTEST, Repeats
from workbench.nesting import MAX_DEPTH

DEEPEST = 12  # what lies deeper counts toward the path at this depth
_SHORTEST_STRUCTURE, _LONG_LIST = 96, 16
_NUMBERS = frozenset({int, float})


def _refuse(constant: str) -> NoReturn:
    raise ValueError("not JSON")


DECODER = json.JSONDecoder(parse_constant=_refuse)


class Split:
    """Of a value that was parsed with one character for each byte, so that lengths are sizes."""

    def __init__(
        self, paths: Paths, repeats: Repeats, weight: float, *, is_escaped: bool, structures: bool
    ) -> None:
        self.paths, self._repeats, self._weight = paths, repeats, weight
        self._is_escaped, self._structures = is_escaped, structures
        self._quote = encode_basestring_ascii if is_escaped else encode_basestring
        self.parts: defaultdict[Node, int] = defaultdict(int)
        self.repeated: defaultdict[Node, float] = defaultdict(float)
        self.is_too_deep = False
        self.visited = 0  # a measure of the work done
        self._repeated_so_far = 0.0

    def add(self, value: Any, node: Node, label: int = 0) -> int:
        """Returns its size, with that of the key before it. This runs for every leaf."""
        kind, size = type(value), 0
        if kind is str:
            own = len(self._quote(value))
            if own >= SHORTEST:
                self.note_string(node, value, len(value))
        elif kind is not dict and kind is not list:
            own = len(repr(value))  # as long in Python as in JSON
        elif node.depth == DEEPEST or not value:
            own = self._length(value)
            self.is_too_deep |= own > MAX_DEPTH and _is_deeper(value, MAX_DEPTH - node.depth)
        else:
            before, own = self._repeated_so_far, len(value) + 1
            size = self.members(value, node)
            if kind is dict:
                node.objects += 1
            if self._structures and size >= _SHORTEST_STRUCTURE:
                whole = self._repeats.structure(value, size + own, self._weight)
                self._note_repeat(node, whole - (self._repeated_so_far - before))
        self.parts[node] += own + label
        size += own + label
        if value is not None:
            node.kind = kind
        node.values += 1
        node.bytes += size
        return size

    def members(self, value: dict[str, Any] | list[Any], node: Node) -> int:
        add, size = self.add, 0
        self.visited += len(value)
        if isinstance(value, dict):
            known, child = node.children.get, self.paths.child
            node.fields += len(value)
            for key, member in value.items():
                size += add(member, known(key) or child(node, key), len(key) + 3)
            return size
        items = self.paths.items(node)
        if len(value) > _LONG_LIST and _NUMBERS.issuperset(map(type, value)):
            size = self._length(value) - len(value) - 1
            self.parts[items] += size
            return size
        for member in value:
            size += add(member, items)
        return size

    def note_string(self, node: Node, text: str, size: int) -> None:
        if size >= SHORTEST:
            self._note_repeat(node, self._repeats.string(text, size, self._weight))

    def _note_repeat(self, node: Node, size: float) -> None:
        if size > 0:
            self.repeated[node] += size
            self._repeated_so_far += size

    def _length(self, value: object) -> int:
        return len(json.dumps(value, ensure_ascii=self._is_escaped, separators=(",", ":")))


def is_escaped(raw: bytes) -> bool:
    """Its writer spelled every other character as \\uXXXX, as Python does."""
    return raw.isascii() and b"\\u" in raw


def _is_deeper(value: Any, levels: int) -> bool:
    members = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(m, levels - 1) for m in members if type(m) in (dict, list))
