"""Which JSON paths hold the bytes, and which strings are stored again and again.

Splitting a payload takes far longer than parsing it, so a large log is sampled. An event of
`stride` bytes or more is always taken. A smaller one is taken with a chance in proportion to its
size, and then stands for `stride` bytes.
"""

import json
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from json.encoder import encode_basestring
from typing import Any

from workbench.t3.diagnosis.names import Names
from workbench.t3.diagnosis.subjects import ACTIVITY, ITEM, Subject
from workbench.t3.pipeline.transport.jsontext import MAX_DEPTH, depth_of
from workbench.t3.pipeline.v1.wire.variants import SLIMMED
from workbench.t3.pipeline.v2.wire.stripping import strip_item

BULKY_BYTES = 16_000
_LONG_STRING, _MOST_STRINGS = 256, 200_000
_DEEPEST, _MOST_FIELDS, _MOST_PATHS = 12, 48, 20_000
_DOMINANT = 0.6


@dataclass(slots=True)
class Estimate:
    bytes: float = 0
    variance: float = 0

    @property
    def error(self) -> int:
        """Two standard errors, which cover about 95% of samples."""
        return round(2 * math.sqrt(self.variance))


@dataclass(slots=True)
class Bulk:
    """Bulky events that owe their size to one path."""

    events: float = 0
    stored_bytes: float = 0
    wire_bytes: float = 0
    largest: tuple[int, int, bytes] = (0, 0, b"")  # its size, sequence and thread


class Contents:
    def __init__(self, names: Names, stride: int) -> None:
        self.names, self.stride, self.sampled = names, stride, 0
        self.paths: defaultdict[str, Estimate] = defaultdict(Estimate)
        self.by_subject: Counter[tuple[Subject, str]] = Counter()
        self.bulk: defaultdict[tuple[Subject, str], Bulk] = defaultdict(Bulk)
        self.repeated: Counter[tuple[Subject, str]] = Counter()
        self.too_deep: list[int] = []
        self._seen: dict[int, tuple[int, int, float]] = {}
        self._parts: Counter[str] = Counter()
        self._strings: list[tuple[str, str]] = []

    def add(
        self, subject: Subject, thread: bytes, sequence: int, size: int, payload: Any
    ) -> tuple[str, int]:
        """Returns the path that most of the event is under, and its size on the wire if bulky."""
        self.sampled += 1
        self._parts, weight = Counter(), max(self.stride / size, 1)
        self._is_too_deep = False
        self._split(payload, "", 0, 0)
        self.too_deep += [sequence] * self._is_too_deep
        scale = weight * size / self._parts.total()  # a writer may escape more than JavaScript
        for path, part in self._parts.items():
            path = path if path in self.paths or len(self.paths) < _MOST_PATHS else "*"
            self.paths[path].bytes += part * scale
            self.paths[path].variance += (part * scale) ** 2 * (1 - 1 / weight)
            self.by_subject[subject, path] += round(part * scale)
        while self._strings:
            self._note_string(subject, *self._strings.pop(), weight)
        path = _dominant(self._parts)
        if size < BULKY_BYTES:
            return path, size
        bulk, wire_bytes = self.bulk[subject, path], _wire_bytes(subject, payload, size)
        bulk.events += weight
        bulk.stored_bytes += weight * size
        bulk.wire_bytes += weight * wire_bytes
        bulk.largest = max(bulk.largest, (size, sequence, thread))
        return path, wire_bytes

    def _split(self, node: Any, path: str, label: int, depth: int) -> None:
        if type(node) is str:
            self._parts[path] += label + len(encode_basestring(node))
            if len(node) >= _LONG_STRING:
                self._strings.append((path, node))
        elif not node or depth == _DEEPEST or type(node) not in (dict, list):
            self._is_too_deep |= depth == _DEEPEST and depth + depth_of(node) > MAX_DEPTH
            plain = node is None or type(node) in (bool, int)  # as long in Python as in JSON
            self._parts[path] += label + (len(str(node)) if plain else _json_length(node))
        else:
            self._parts[path] += label + len(node) + 1
            for item in node if type(node) is list else ():
                self._split(item, f"{path}[]", 0, depth + 1)
            # A question is the key of its answer, and an object of many keys is data too.
            is_data = path.endswith("answers") or len(node) > _MOST_FIELDS
            for key, child in node.items() if type(node) is dict else ():
                name = "*" if is_data else self.names.key(key)
                self._split(child, f"{path}.{name}" if path else name, len(key) + 3, depth + 1)

    def _note_string(self, subject: Subject, path: str, text: str, weight: float) -> None:
        """A string is repeated as far as it extends, or equals, an earlier one."""
        start = hash(text[:_LONG_STRING])
        length, digest, owed = self._seen.get(start, (0, 0, 0))
        if repeats := bool(length) and hash(text[:length]) == digest:
            self.repeated[subject, path] += round(length * weight + owed)
        if length or len(self._seen) < _MOST_STRINGS:
            # The first of them stood for others too, which count once they are known to repeat.
            self._seen[start] = len(text), hash(text), 0 if repeats else len(text) * (weight - 1)


def _dominant(parts: Counter[str]) -> str:
    """The deepest path that has most of the bytes."""
    under: Counter[str] = Counter()
    for path, part in parts.items():
        for step in re.finditer(r"[^.\[]+|\[\]", path):
            under[path[: step.end()]] += part
    most = _DOMINANT * parts.total()
    return max((path for path, size in under.items() if size >= most), key=len, default="")


def _wire_bytes(subject: Subject, payload: Any, size: int) -> int:
    try:
        if subject[0] == ACTIVITY:
            return _json_length(
                payload | {"activity": SLIMMED.stream_activity(payload["activity"])}
            )
        return _json_length(strip_item(payload)) if subject[0] == ITEM else size
    except (KeyError, TypeError, RecursionError):
        return size


def _json_length(value: object) -> int:
    """In bytes, because the census reads each byte as one character."""
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
