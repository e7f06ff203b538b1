"""One pass over the log, which counts every event and parses each payload once."""

import heapq
import json
import math
import random
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import accumulate, pairwise
from operator import sub
from typing import Any, NamedTuple, TypeVar

from workbench.base.progress import progress_bar
from workbench.diagnosis.content.json_paths import (
    HUGE_BYTES,
    WINDOW_BYTES,
    Node,
    Paths,
    Repeats,
    Split,
    is_escaped,
    split_huge,
)
from workbench.diagnosis.content.profile import MAPS
from workbench.diagnosis.names import Names
from workbench.diagnosis.reader import FIRST_ROWID, Reader, Rows, as_text
from workbench.t3.diagnosis.events import (
    ACTIVITY,
    ITEM,
    Amplification,
    Faults,
    Required,
    Topic,
    classify,
    required_of,
)
from workbench.t3.files.known_schema import EVENTS, GENERATION, PAGE_ROWS
from workbench.t3.files.tables import T3Tables
from workbench.t3.pipeline.transport.javascript import DECODER
from workbench.t3.pipeline.v1.slimming import slim_payload
from workbench.t3.pipeline.v2.stripping import strip_item

# Which JSON paths hold the bytes, and which strings are stored again and again.
#
# Splitting a payload takes far longer than parsing it, so a large log is sampled. An event of
# `stride` bytes or more is always taken. A smaller one is taken with a chance in proportion to its
# size, and then stands for `stride` bytes.

_BULKY_BYTES, _ALWAYS_TAKEN_BYTES = 16_000, 1_000_000
_DOMINANT = 0.6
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
        self.by_topic: Counter[tuple[Topic, str]] = Counter()
        self.bulk: defaultdict[tuple[Topic, str], Bulk] = defaultdict(Bulk)
        self.repeated: Counter[tuple[Topic, str]] = Counter()
        self.too_deep: list[int] = []
        self._tree, self._repeats, self._leaves = Paths(names.known.keys, MAPS), Repeats(), 0
        self._sizes: defaultdict[Topic, dict[Node, float]] = defaultdict(dict)
        self._variances: defaultdict[Node, float] = defaultdict(float)
        self._repeated: defaultdict[tuple[Topic, Node], float] = defaultdict(float)
        self._bulk: defaultdict[tuple[Topic, Node], Bulk] = defaultdict(Bulk)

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
        self, topic: Topic, thread: bytes, sequence: int, size: int, payload: Any, split: Split
    ) -> int:
        """Returns the event's size on the wire, if it is bulky."""
        self.sampled += 1
        self.too_deep += [sequence] if split.is_too_deep else []
        weight, sizes = self._weight(size), self._sizes[topic]
        scale = weight * size / sum(split.parts.values())  # for spaces, and unusual escapes
        for node, part in split.parts.items():
            sizes[node] = sizes.get(node, 0) + part * scale
        for node, part in split.parts.items() if weight > 1 else ():
            self._variances[node] += (part * scale) ** 2 * (1 - 1 / weight)
        for node, again in split.repeated.items():
            self._repeated[topic, node] += again
        if self.stride and self._leaves >= _LEAVES_PER_STRIDE:  # the payloads are dense
            self.stride, self._leaves = 2 * self.stride, 0
        if size < _BULKY_BYTES:
            return size
        wire_bytes = _wire_bytes(topic, payload, size)
        bulk = Bulk(weight, weight * size, weight * wire_bytes, (size, sequence, thread))
        self._bulk[topic, _most_of(split)].add(bulk)
        return wire_bytes

    def name(self, node: Node | None) -> str:
        return self.names.path(self._tree.path_of(node), self._tree.is_field) if node else ""

    def close(self) -> None:
        for topic, sizes in self._sizes.items():
            for node, size in sizes.items():
                self.paths[path := self.name(node)].bytes += size
                self.by_topic[topic, path] += round(size)
        for node, variance in self._variances.items():
            self.paths[self.name(node)].variance += variance
        for (topic, node), size in self._repeated.items():
            self.repeated[topic, self.name(node)] += round(size)
        for (topic, node), bulk in self._bulk.items():
            self.bulk[topic, self.name(node)].add(bulk)

    def _weight(self, size: int) -> float:
        return max(self.stride / size, 1) if size < _ALWAYS_TAKEN_BYTES else 1

    def _new_split(self, raw: bytes) -> Split:
        weight = self._weight(len(raw) or 1)
        return Split(
            self._tree, self._repeats, weight, is_escaped=is_escaped(raw), structures=False
        )


def _most_of(split: Split) -> Node:
    """The deepest path that has most of the bytes."""
    under: Counter[Node] = Counter()
    for leaf, part in split.parts.items():
        node: Node | None = leaf
        while node:
            under[node] += part
            node = node.parent
    most = _DOMINANT * under[split.paths.root]
    return max((node for node in under if under[node] >= most), key=lambda node: node.depth)


def _wire_bytes(topic: Topic, payload: Any, size: int) -> int:
    try:
        if topic[0] == ACTIVITY:
            activity = payload["activity"]
            sent = payload | {"activity": activity | {"payload": slim_payload(activity["payload"])}}
        elif topic[0] == ITEM:
            sent = strip_item(payload)
        else:
            return size
        length = _json_length(sent)
    except (KeyError, TypeError, RecursionError):
        return size
    # If what was abridged is sent, the whole of it would be.
    return size if size >= HUGE_BYTES and length >= WINDOW_BYTES / 2 else length


def _json_length(value: object) -> int:
    """In bytes, because the scan reads each byte as one character."""
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


RECENT_EVENTS, MOST_EXAMPLES = 2000, 10
OVERSIZED_BYTES = 2_000_000
_STATES = {
    b"thread.created": "open",
    b"thread.unarchived": "open",
    b"thread.archived": "archived",
    b"thread.deleted": "deleted",
}
# These come from SQL as one value, which is far quicker to fetch and to look up than several.
_LABEL = {
    "aggregate_kind": "'thread'",
    GENERATION: "1",
    "event_type": "'unknown'",
    "stream_id": "''",
}
# A cast would copy it, and it may be huge.
_PAYLOAD = "CASE typeof(payload_json) WHEN 'text' THEN payload_json ELSE {} END".format(
    "coalesce(CAST(payload_json AS TEXT), '')"
)
_scan = DECODER.raw_decode


class Cell(NamedTuple):
    thread: bytes  # empty for a project's events
    topic: Topic
    day: bytes
    is_v2: bool
    epoch: int  # how many of the projectors' cursors lie before these events


class _Label(NamedTuple):
    thread: bytes
    type: bytes
    day: bytes
    is_v2: bool
    sets_state: bool
    required: Required | None
    counts: dict[Topic, list[int]]  # events, bytes and the last sequence


class Large(NamedTuple):
    size: int
    sequence: int
    thread: bytes
    topic: Topic
    node: Node | None  # the path that most of it is under, if it was sampled
    wire_bytes: int


class LogScan:
    def __init__(self, contents: Contents, cursors: Sequence[int]) -> None:
        self.contents, self.cursors = contents, sorted(set(cursors))
        self.amplification = Amplification()
        self.faults = Faults()
        self.cells: list[tuple[Cell, list[int]]] = []
        self.states: dict[bytes, str] = {}
        self.largest: list[Large] = []
        self.oversized_events = self.oversized_bytes = 0
        self.largest_page_bytes = 0
        self.recent: deque[Topic] = deque(maxlen=RECENT_EVENTS)
        self.unreadable: list[int] = []
        self._last_sizes = [0] * PAGE_ROWS
        self._chance = random.Random(0).random

    def take(self, reader: Reader, head: int) -> None:
        day = reader.select(EVENTS, {"occurred_at": "''"}, "substr({}, 1, 10)")
        label = f"printf('%s\n%s\n%s\n%s\n%s', {day}, {reader.select(EVENTS, _LABEL)})"
        columns = f"{label}, {_PAYLOAD}"
        edges = [FIRST_ROWID, *(min(cursor, head) for cursor in self.cursors), head]
        with progress_bar("Reading events", head, "events") as bar:
            for epoch, (after, last) in enumerate(pairwise(edges)):
                labels: dict[bytes, _Label] = {}
                for rows in reader.pages(EVENTS, columns, last, after):
                    bar.update(rows[-1][0] - bar.n)
                    self._note_pages(rows)
                    self._count(rows, labels)
                self.cells += [
                    (Cell(each.thread, topic, each.day, each.is_v2, epoch), counts)
                    for each in labels.values()
                    for topic, counts in each.counts.items()
                ]
        self.amplification.close()
        self.contents.close()

    def _count(self, rows: Rows, labels: dict[bytes, _Label]) -> None:
        """This runs for every event, so it calls as little as it can."""
        contents, chance, largest = self.contents, self._chance, self.largest
        amplify, note_recent = self.amplification.add, self.recent.append
        rows.reverse()
        while rows:  # popped, so that a huge payload is let go once it is read
            sequence, label, raw = rows.pop()
            thread, type, _, is_v2, sets_state, required, by_topic = labels.get(
                label
            ) or labels.setdefault(label, _parsed(label))
            size, split = len(raw), None
            try:
                if size >= HUGE_BYTES:
                    payload, split = contents.read_huge(raw)
                else:
                    # One character for each byte, so that the length of a string is its size.
                    body = raw.decode("latin-1")
                    if not body.isascii():
                        raw.decode()  # raises unless it is UTF-8
                    payload, end = _scan(body) if body[:1] == "{" else ({}, -1)
                    payload = payload if end == size else DECODER.decode(body)  # allows spaces
                topic, key = classify(type, is_v2, payload)
                text = payload.get("text")
                if required and (faults := required.faults_in(payload)):
                    self.faults.add((type, is_v2), faults, sequence, thread)
            except (ValueError, RecursionError, AttributeError):
                payload, topic, key, split = {}, (type, None, None), None, None
                self.unreadable.append(sequence)
            counts = by_topic.get(topic) or by_topic.setdefault(topic, [0, 0, 0])
            counts[0] += 1
            counts[1] += size
            counts[2] = sequence
            note_recent(topic)
            if key is not None:
                amplify(topic, thread, key, sequence, size, text)
            if sets_state:
                self.states[thread] = _v2_state(payload) if is_v2 else _STATES[type]
            wire_bytes = size
            if size > chance() * contents.stride or size >= _ALWAYS_TAKEN_BYTES:
                split = split or contents.split(raw, payload)
                wire_bytes = contents.add(topic, thread, sequence, size, payload, split)
            del raw
            if len(largest) < MOST_EXAMPLES or size > largest[0].size or size >= OVERSIZED_BYTES:
                node = _most_of(split) if split else None
                self._note_large(Large(size, sequence, thread, topic, node, wire_bytes))

    def _note_pages(self, rows: Rows) -> None:
        """The heaviest run of as many events as T3 replays at once, wherever it starts."""
        sizes = self._last_sizes + [len(row[-1]) for row in rows]
        sums = list(accumulate(sizes))
        self.largest_page_bytes = max(self.largest_page_bytes, *map(sub, sums[PAGE_ROWS:], sums))
        self._last_sizes = sizes[-PAGE_ROWS:]

    def _note_large(self, event: Large) -> None:
        if event.size >= OVERSIZED_BYTES:
            self.oversized_events += 1
            self.oversized_bytes += event.size
        heapq.heappush(self.largest, event)
        if len(self.largest) > MOST_EXAMPLES:
            heapq.heappop(self.largest)


def _parsed(label: bytes) -> _Label:
    day, aggregate, generation, type, stream = label.split(b"\n", 4)
    thread = stream if aggregate == b"thread" else b""
    is_v2 = bool(thread) and generation == b"2"
    sets_state = type.startswith(b"thread.") if is_v2 else type in _STATES
    return _Label(thread, type, day, is_v2, sets_state, required_of(type, is_v2=is_v2), {})


def _v2_state(thread: Any) -> str:
    return (
        "deleted" if thread.get("deletedAt") else "archived" if thread.get("archivedAt") else "open"
    )


Key = TypeVar("Key", bound=Hashable)


class Entry(NamedTuple):
    thread: str  # empty for a project's events
    state: str  # open, archived, deleted or project
    topic: Topic
    age_days: int | None  # before the newest event
    is_v2: bool
    is_legacy: bool  # a v1 event of a thread that v2 has taken over
    epoch: int
    events: int
    bytes: int
    last: int


@dataclass
class Total:
    events: int = 0
    bytes: int = 0
    last: int = 0


def total(entries: Iterable[Entry]) -> Total:
    return totals(entries, lambda _: None).get(None, Total())


def totals(entries: Iterable[Entry], key: Callable[[Entry], Key]) -> dict[Key, Total]:
    """Largest first."""
    sums: dict[Key, Total] = {}
    for entry in entries:
        each = sums.setdefault(key(entry), Total())
        each.events += entry.events
        each.bytes += entry.bytes
        each.last = max(each.last, entry.last)
    return dict(sorted(sums.items(), key=lambda item: -item[1].bytes))


def heaviest(entries: Iterable[Entry], key: Callable[[Entry], Key]) -> Key:
    return next(iter(totals(entries, key)))


def entries_of(scan: LogScan, reader: Reader) -> list[Entry]:
    cells = [cell for cell, _ in scan.cells]
    days = {cell.day: _day(cell.day) for cell in cells}
    newest = max(filter(None, days.values()), default=0)
    in_v2 = {cell.thread for cell in cells if cell.is_v2}
    # The tables may lag behind the log, or the log may have been pruned. Either can close a thread.
    closed = closed_in_tables(reader, in_v2) | {
        thread: state for thread, state in scan.states.items() if state != "open"
    }
    return [
        Entry(
            as_text(cell.thread),
            closed.get(cell.thread, "open") if cell.thread else "project",
            cell.topic,
            (day := days[cell.day]) and newest - day,
            cell.is_v2,
            cell.thread in in_v2 and not cell.is_v2,
            cell.epoch,
            *counts,
        )
        for cell, counts in scan.cells
    ]


def _day(text: bytes) -> int | None:
    with suppress(ValueError):
        return date.fromisoformat(as_text(text)).toordinal()
    return None


def closed_in_tables(reader: Reader, in_v2: set[bytes]) -> dict[bytes, str]:
    rows = T3Tables(reader.columns).thread_rows(lambda query: reader.ask(query) or ())
    return {id: states[0] for id, is_v2, states in rows if states and (id in in_v2) == is_v2}
