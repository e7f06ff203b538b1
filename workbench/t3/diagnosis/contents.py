"""Which JSON paths hold the bytes, and which strings are stored again and again.

Splitting a payload takes far longer than parsing it, so a large log is sampled. An event of
`stride` bytes or more is always taken. A smaller one is taken with a chance in proportion to its
size, and then stands for `stride` bytes.
"""

import json
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from workbench.diagnosis.content.huge import HUGE_BYTES, WINDOW_BYTES, split_huge
from workbench.diagnosis.content.paths import Node, Paths
from workbench.diagnosis.content.profile import MAPS
from workbench.diagnosis.content.repeats import Repeats
from workbench.diagnosis.content.splitting import Split, is_escaped
from workbench.diagnosis.names import Names
from workbench.t3.diagnosis.subjects import ACTIVITY, ITEM, Subject
from workbench.t3.pipeline.v1.wire.variants import SLIMMED
from workbench.t3.pipeline.v2.wire.stripping import strip_item

BULKY_BYTES, ALWAYS_TAKEN_BYTES = 16_000, 1_000_000
DOMINANT = 0.6
_LEAVES_PER_STRIDE = 400_000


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

    def add(self, other: "Bulk") -> None:
        self.events += other.events
        self.stored_bytes += other.stored_bytes
        self.wire_bytes += other.wire_bytes
        self.largest = max(self.largest, other.largest)


class Contents:
    """Its totals by path are there after `close`."""

    def __init__(self, names: Names, stride: int) -> None:
        self.names, self.stride, self.sampled = names, stride, 0
        self.paths: defaultdict[str, Estimate] = defaultdict(Estimate)
        self.by_subject: Counter[tuple[Subject, str]] = Counter()
        self.bulk: defaultdict[tuple[Subject, str], Bulk] = defaultdict(Bulk)
        self.repeated: Counter[tuple[Subject, str]] = Counter()
        self.too_deep: list[int] = []
        self._tree, self._repeats, self._leaves = Paths(names.known.keys, MAPS), Repeats(), 0
        self._sizes: defaultdict[Subject, dict[Node, float]] = defaultdict(dict)
        self._variances: defaultdict[Node, float] = defaultdict(float)
        self._repeated: defaultdict[tuple[Subject, Node], float] = defaultdict(float)
        self._bulk: defaultdict[tuple[Subject, Node], Bulk] = defaultdict(Bulk)

    def read_huge(self, raw: bytes) -> tuple[Any, Split]:
        """The payload is abridged. Raises ValueError unless it is JSON."""
        split = self._new_split(raw)
        return split_huge(raw, split), split

    def split(self, raw: bytes, payload: Any) -> Split:
        split = self._new_split(raw)
        split.add(payload, self._tree.root)
        self._leaves += split.visited
        return split

    def add(
        self, subject: Subject, thread: bytes, sequence: int, size: int, payload: Any, split: Split
    ) -> int:
        """Returns the event's size on the wire, if it is bulky."""
        self.sampled += 1
        self.too_deep += [sequence] if split.is_too_deep else []
        weight, sizes = self._weight(size), self._sizes[subject]
        scale = weight * size / sum(split.parts.values())  # for spaces, and unusual escapes
        for node, part in split.parts.items():
            sizes[node] = sizes.get(node, 0) + part * scale
        for node, part in split.parts.items() if weight > 1 else ():
            self._variances[node] += (part * scale) ** 2 * (1 - 1 / weight)
        for node, again in split.repeated.items():
            self._repeated[subject, node] += again
        if self.stride and self._leaves >= _LEAVES_PER_STRIDE:  # the payloads are dense
            self.stride, self._leaves = 2 * self.stride, 0
        if size < BULKY_BYTES:
            return size
        wire_bytes = _wire_bytes(subject, payload, size)
        bulk = Bulk(weight, weight * size, weight * wire_bytes, (size, sequence, thread))
        self._bulk[subject, most_of(split)].add(bulk)
        return wire_bytes

    def name(self, node: Node | None) -> str:
        return self.names.path(self._tree.path_of(node), self._tree.is_field) if node else ""

    def close(self) -> None:
        for subject, sizes in self._sizes.items():
            for node, size in sizes.items():
                self.paths[path := self.name(node)].bytes += size
                self.by_subject[subject, path] += round(size)
        for node, variance in self._variances.items():
            self.paths[self.name(node)].variance += variance
        for (subject, node), size in self._repeated.items():
            self.repeated[subject, self.name(node)] += round(size)
        for (subject, node), bulk in self._bulk.items():
            self.bulk[subject, self.name(node)].add(bulk)

    def _weight(self, size: int) -> float:
        return max(self.stride / size, 1) if size < ALWAYS_TAKEN_BYTES else 1

    def _new_split(self, raw: bytes) -> Split:
        weight = self._weight(len(raw) or 1)
        return Split(
            self._tree, self._repeats, weight, is_escaped=is_escaped(raw), structures=False
        )


def most_of(split: Split) -> Node:
    """The deepest path that has most of the bytes."""
    under: Counter[Node] = Counter()
    for leaf, part in split.parts.items():
        node: Node | None = leaf
        while node:
            under[node] += part
            node = node.parent
    most = DOMINANT * under[split.paths.root]
    return max((node for node in under if under[node] >= most), key=lambda node: node.depth)


def _wire_bytes(subject: Subject, payload: Any, size: int) -> int:
    try:
        if subject[0] == ACTIVITY:
            sent = payload | {"activity": SLIMMED.stream_activity(payload["activity"])}
        elif subject[0] == ITEM:
            sent = strip_item(payload)
        else:
            return size
        length = _json_length(sent)
    except (KeyError, TypeError, RecursionError):
        return size
    # If what was abridged is sent, the whole of it would be.
    return size if size >= HUGE_BYTES and length >= WINDOW_BYTES / 2 else length


def _json_length(value: object) -> int:
    """In bytes, because the census reads each byte as one character."""
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
