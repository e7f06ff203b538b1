"""One pass over the log, which counts every event and parses each payload once."""

import heapq
import json
import random
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from workbench.diagnosis.contents import Contents
from workbench.diagnosis.reader import EVENTS, Reader, Rows
from workbench.diagnosis.series import Amplification
from workbench.diagnosis.subjects import Subject, classify
from workbench.pipeline.store import log
from workbench.progress import progress_bar

RECENT_EVENTS, MOST_EXAMPLES = 2000, 10
OVERSIZED_BYTES = 2_000_000
_STATES = {
    b"thread.created": "open",
    b"thread.unarchived": "open",
    b"thread.archived": "archived",
    b"thread.deleted": "deleted",
}
_WANTED = {
    "aggregate_kind": "'thread'",
    "stream_id": "''",
    "event_type": "'unknown'",
    "occurred_at": "''",
    log.GENERATION: "1",
    "payload_json": "NULL",
}
_decode = json.JSONDecoder().decode


class Cell(NamedTuple):
    thread: bytes  # empty for a project's events
    subject: Subject
    day: bytes
    is_v2: bool
    epoch: int  # how many of the projectors' cursors lie before these events


class Large(NamedTuple):
    size: int
    sequence: int
    thread: bytes
    subject: Subject
    path: str
    wire_bytes: int


class Census:
    def __init__(self, contents: Contents, cursors: Sequence[int]) -> None:
        self.contents, self.cursors = contents, sorted(set(cursors))
        self.amplification = Amplification()
        self.cells: dict[tuple[Any, ...], list[int]] = {}  # events, bytes and the last sequence
        self.states: dict[bytes, str] = {}
        self.largest: list[Large] = []
        self.oversized_events = self.oversized_bytes = 0
        self.largest_page = 0, 0  # its bytes, and the sequence that it ends at
        self.recent: deque[Subject] = deque(maxlen=RECENT_EVENTS)
        self.unreadable, self.unreadable_examples = 0, list[int]()
        self._page, self._page_bytes = deque([0] * log.PAGE_ROWS), 0
        self._chance = random.Random(0).random

    def take(self, reader: Reader, head: int) -> None:
        columns = reader.select(EVENTS, _WANTED, "coalesce(CAST({} AS TEXT), '')")
        with progress_bar("Reading events", head, "events") as bar:
            for rows in reader.pages(EVENTS, columns, head):
                bar.update(rows[-1][0] - bar.n)
                self._count(rows)
        self.amplification.close()

    def _count(self, rows: Rows) -> None:
        cells, page, stride = self.cells, self._page, self.contents.stride
        rows.reverse()
        while rows:  # popped, so that a huge payload is let go once it is parsed
            sequence, aggregate, thread, type, at, generation, body = rows.pop()
            thread = thread if aggregate == b"thread" else b""
            size, is_v2 = len(body), generation == b"2" and aggregate == b"thread"
            # One character for each byte, so that the length of a string is its size.
            body = body.decode("latin-1")
            try:
                payload = _decode(body)
                text = payload.get("text")
            except (ValueError, RecursionError, AttributeError):
                payload, text = {}, None
                self.unreadable += 1
                self.unreadable_examples += [sequence] * (self.unreadable <= MOST_EXAMPLES)
            del body
            subject, key = classify(type, is_v2, payload)
            cell = thread, subject, at[:10], is_v2, bisect_left(self.cursors, sequence)
            if (counts := cells.get(cell)) is None:
                counts = cells[cell] = [0, 0, 0]
            counts[0] += 1
            counts[1] += size
            counts[2] = sequence
            if key is not None:
                self.amplification.add(subject, thread, key, sequence, size, text)
            if type in _STATES or (is_v2 and type.startswith(b"thread.")):
                self.states[thread] = _v2_state(payload) if is_v2 else _STATES[type]
            self.recent.append(subject)
            page.append(size)
            self._page_bytes += size - page.popleft()
            if self._page_bytes > self.largest_page[0]:
                self.largest_page = self._page_bytes, sequence
            is_large = len(self.largest) < MOST_EXAMPLES or size > self.largest[0].size
            path, wire_bytes = "", size
            if size > self._chance() * stride:
                path, wire_bytes = self.contents.add(subject, thread, sequence, size, payload)
            if is_large or size >= OVERSIZED_BYTES:
                self._note_large(Large(size, sequence, thread, subject, path, wire_bytes))

    def _note_large(self, event: Large) -> None:
        if event.size >= OVERSIZED_BYTES:
            self.oversized_events += 1
            self.oversized_bytes += event.size
        heapq.heappush(self.largest, event)
        if len(self.largest) > MOST_EXAMPLES:
            heapq.heappop(self.largest)


def _v2_state(thread: Any) -> str:
    return (
        "deleted" if thread.get("deletedAt") else "archived" if thread.get("archivedAt") else "open"
    )
