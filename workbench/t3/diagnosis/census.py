"""One pass over the log, which counts every event and parses each payload once."""

import heapq
import random
from collections import deque
from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import sub
from typing import Any, NamedTuple

from workbench.diagnosis.content.huge import HUGE_BYTES
from workbench.diagnosis.content.paths import Node
from workbench.diagnosis.reader import FIRST_ROWID, Reader, Rows
from workbench.progress import progress_bar
from workbench.t3.diagnosis.contents import ALWAYS_TAKEN_BYTES, Contents, most_of
from workbench.t3.diagnosis.required import Absences, Required, required_of
from workbench.t3.diagnosis.schema import EVENTS
from workbench.t3.diagnosis.series import Amplification
from workbench.t3.diagnosis.subjects import Subject, classify
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.transport.jsontext import DECODER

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
    log.GENERATION: "1",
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
    subject: Subject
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
    counts: dict[Subject, list[int]]  # events, bytes and the last sequence


class Large(NamedTuple):
    size: int
    sequence: int
    thread: bytes
    subject: Subject
    node: Node | None  # the path that most of it is under, if it was sampled
    wire_bytes: int


class Census:
    def __init__(self, contents: Contents, cursors: Sequence[int]) -> None:
        self.contents, self.cursors = contents, sorted(set(cursors))
        self.amplification = Amplification()
        self.absences = Absences()
        self.cells: list[tuple[Cell, list[int]]] = []
        self.states: dict[bytes, str] = {}
        self.largest: list[Large] = []
        self.oversized_events = self.oversized_bytes = 0
        self.largest_page_bytes = 0
        self.recent: deque[Subject] = deque(maxlen=RECENT_EVENTS)
        self.unreadable: list[int] = []
        self._last_sizes = [0] * log.PAGE_ROWS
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
                    (Cell(each.thread, subject, each.day, each.is_v2, epoch), counts)
                    for each in labels.values()
                    for subject, counts in each.counts.items()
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
            thread, type, _, is_v2, sets_state, required, by_subject = labels.get(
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
                subject, key = classify(type, is_v2, payload)
                text = payload.get("text")
                if required and (absent := required.absent_from(payload)):
                    self.absences.add((type, is_v2), absent, sequence, thread)
            except (ValueError, RecursionError, AttributeError):
                payload, subject, key, split = {}, (type, None, None), None, None
                self.unreadable.append(sequence)
            counts = by_subject.get(subject) or by_subject.setdefault(subject, [0, 0, 0])
            counts[0] += 1
            counts[1] += size
            counts[2] = sequence
            note_recent(subject)
            if key is not None:
                amplify(subject, thread, key, sequence, size, text)
            if sets_state:
                self.states[thread] = _v2_state(payload) if is_v2 else _STATES[type]
            wire_bytes = size
            if size > chance() * contents.stride or size >= ALWAYS_TAKEN_BYTES:
                split = split or contents.split(raw, payload)
                wire_bytes = contents.add(subject, thread, sequence, size, payload, split)
            del raw
            if len(largest) < MOST_EXAMPLES or size > largest[0].size or size >= OVERSIZED_BYTES:
                node = most_of(split) if split else None
                self._note_large(Large(size, sequence, thread, subject, node, wire_bytes))

    def _note_pages(self, rows: Rows) -> None:
        """The heaviest run of as many events as T3 replays at once, wherever it starts."""
        sizes = self._last_sizes + [len(row[-1]) for row in rows]
        sums = list(accumulate(sizes))
        self.largest_page_bytes = max(
            self.largest_page_bytes, *map(sub, sums[log.PAGE_ROWS :], sums)
        )
        self._last_sizes = sizes[-log.PAGE_ROWS :]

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
