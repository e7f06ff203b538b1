"""Which span ran inside which, whose time it was, and in which run of the server."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.t3.traces.names import statement_label
from workbench.t3.traces.spans import STARTUP, STATEMENT, TRANSACTION, WEBSOCKET, Flags, Ints, Spans

# Which span ran inside which.

NONE = -1
_DEEPEST = 200


def _named_parents(spans: Spans) -> Ints:
    """The place of the span that each names as its parent, if it is in the trace."""
    ids, rank = np.unique(spans.id, return_inverse=True)
    wanted = np.searchsorted(ids, spans.parent_id).clip(max=len(ids) - 1)
    # Should an id come again after a restart, the latest span to start before the child has it.
    places = np.arange(len(spans))
    keys = np.sort(rank * len(spans) + places)
    latest = np.searchsorted(keys, wanted * len(spans) + places) - 1
    found = keys[np.maximum(latest, np.searchsorted(keys, wanted * len(spans)))] % len(spans)
    return np.where((ids[wanted] == spans.parent_id) & (spans.parent_id != 0), found, NONE)


def _enclosing(spans: Spans, named: Ints) -> Ints:
    """A background job names the span that set it up, long after that ended. It is not inside."""
    parent = np.where((named != NONE) & (spans.start <= spans.end[named]), named, NONE)
    for depth, (below, _) in enumerate(ancestry(parent), start=1):
        if depth > _DEEPEST:  # or in a circle
            parent[below] = NONE
            break
    return parent


def ancestry(parent: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Spans with their parents, then with their grandparents, and so on."""
    below = np.flatnonzero(parent != NONE)
    above = parent[below]
    while len(below):
        yield below, above
        goes_on = parent[above] != NONE
        below, above = below[goes_on], parent[above[goes_on]]


def nearest(parent: Ints, wanted: Flags) -> Ints:
    """For each span: itself if it is wanted, or else the closest wanted span that it is inside."""
    found = np.where(wanted, np.arange(len(parent)), NONE)
    for below, above in ancestry(parent):
        is_new = (found[below] == NONE) & wanted[above]
        found[below[is_new]] = above[is_new]
    return found


# Whose time it was, when spans nest and overlap.

_BATCH = 20_000  # Python's own numbers take five times the room


def _self_times(spans: Spans, parent: Ints) -> Ints:
    """The time in which a span had no child open. Children that overlap count once."""
    own: Ints = spans.end - spans.start
    children = np.flatnonzero(parent != NONE)
    children = children[np.argsort(parent[children], kind="stable")]
    last, reached = NONE, 0
    for batch in np.split(children, range(_BATCH, len(children), _BATCH)):
        above = parent[batch]
        starts = np.maximum(spans.start[batch], spans.start[above]).tolist()
        ends = np.minimum(spans.end[batch], spans.end[above]).tolist()
        covered = []
        for each, start, end in zip(above.tolist(), starts, ends, strict=True):
            start = max(start, reached) if each == last else start
            covered.append(max(end - start, 0))
            last, reached = each, max(start, end)
        np.subtract.at(own, above, np.array(covered, np.int64))
    return own


def _foreground_times(spans: Spans, parent: Ints, counts: Flags) -> Ints:
    """Each moment goes to the newest span then open, so no moment is counted twice.

    The server does one thing at a time, and a span that waits is older than what it waits for.
    """
    times = np.zeros(len(spans), np.int64)
    stack: list[tuple[int, int]] = []
    now = 0

    def advance(until: int) -> None:
        nonlocal now
        while stack and now < until:
            newest, end = stack[-1]
            if end > now:
                times[newest] += min(end, until) - now
                now = min(end, until)
            if end <= until:
                stack.pop()
        now = until

    depth = np.zeros(len(spans), np.int64)  # of two that start together, the inner is the newer
    for below, _ in ancestry(parent):
        depth[below] += 1
    places = np.lexsort((depth, spans.start))
    places = places[counts[places]]
    for batch in np.split(places, range(_BATCH, len(places), _BATCH)):
        columns = batch.tolist(), spans.start[batch].tolist(), spans.end[batch].tolist()
        for place, start, end in zip(*columns, strict=True):
            advance(start)
            stack.append((place, end))
    advance(int(spans.end.max()))
    return times


def time_inside(spans: Spans, outer: Ints, inner: Ints) -> Ints:
    """For each outer span, the time covered by inner ones that start and end during it."""
    inner = np.unique(inner)
    if not len(inner):
        return np.zeros(len(outer), np.int64)
    starts, reached = spans.start[inner], np.maximum.accumulate(spans.end[inner])
    fresh = reached - np.maximum(starts, np.concatenate(([0], reached[:-1])))
    running = np.concatenate(([0], np.cumsum(fresh)))
    first = np.searchsorted(starts, spans.start[outer])
    last = np.searchsorted(reached, spans.end[outer], "right")
    covered: Ints = running[np.maximum(first, last)] - running[first]
    return covered


# Where one run of the server ends and the next begins.

_LONGEST_BOOT_NS, _SHORTEST_PAUSE_NS = 120 * 10**9, 60 * 10**9
_USUAL_GAPS_IN_A_PAUSE = 50
_SERVING = ("orchestration.command.", "ws.rpc.", "http.server")


def restarts(spans: Spans) -> Ints:
    """Their times. A server sets itself up before its start-up span opens, but serves nothing."""
    starts: Ints = spans.start[spans.named(STARTUP)]
    serving = spans.named(*(each for each in spans.operations if each.startswith(_SERVING)))
    up_since = spans.start[serving].min(initial=spans.start[0] + _LONGEST_BOOT_NS)
    is_restart = starts > up_since
    is_restart[1:] = True
    return np.compress(is_restart, starts)


def _run_numbers(spans: Spans) -> Ints:
    """A long silence ends a run too: the machine slept, or a start-up went untraced."""
    gaps = spans.start[1:] - np.maximum.accumulate(spans.end)[:-1]
    usual = np.median(gaps[gaps > 0]) if (gaps > 0).any() else 0
    resumed = spans.start[1:][gaps > max(_SHORTEST_PAUSE_NS, _USUAL_GAPS_IN_A_PAUSE * usual)]
    begun = np.union1d(restarts(spans), resumed)
    return np.searchsorted(begun, spans.start, "right").astype(np.int64)


# What is worked out once about every span, for the tables and the rules to share.

_NO_OPERATION = "(no operation)"
_LONG_NS, _LONG_SUBSCRIPTION_NS = 30 * 10**9, 10**9
_SUBSCRIPTION = re.compile(r"(?:ws\.rpc|RpcServer)\.(?:.*\.)?(?:subscribe\w*|attach|connect)")


@dataclass(frozen=True)
class Timeline:
    spans: Spans
    parent: Ints
    orphans: int  # spans that name a parent which is not in the trace
    duration: Ints
    self_time: Ints
    foreground: Ints
    is_long_lived: Flags
    owner: Ints  # the operation that a span is, or that a statement or a transaction ran in
    thread: Ints  # its own, or else that of a span around it
    run: Ints  # rises at each restart of the server

    @cached_property
    def busy_ns(self) -> int:
        return int(self.foreground.sum())

    @cached_property
    def step(self) -> Ints:
        """One number for each operation, and for each statement within each operation."""
        spans = self.spans
        sql = (spans.statement * len(spans.operations)) + self.owner
        return np.where(spans.statement > 0, sql, spans.operation)

    def operation_of(self, place: int) -> str:
        return self.spans.operations[self.owner[place]] or _NO_OPERATION

    def statement_of(self, place: int) -> str:
        return self.spans.statements[int(self.spans.statement[place])]

    def label_of(self, place: int) -> str:
        if statement := self.statement_of(place):
            return statement_label(statement, self.operation_of(place))
        return self.spans.operations[int(self.spans.operation[place])]


def timeline_of(spans: Spans) -> Timeline:
    named = _named_parents(spans)
    parent, duration = _enclosing(spans, named), spans.end - spans.start
    self_time = _self_times(spans, parent)
    is_long_lived = _long_lived(spans, parent, duration, self_time)
    owner = nearest(parent, ~spans.named(STATEMENT, TRANSACTION))
    in_thread = nearest(parent, spans.thread > 0)
    return Timeline(
        spans,
        parent,
        int(np.sum((named == NONE) & (spans.parent_id != 0))),
        duration,
        self_time,
        _foreground_times(spans, parent, ~is_long_lived),
        is_long_lived,
        np.where(owner == NONE, 0, spans.operation[owner]),
        np.where(in_thread == NONE, 0, spans.thread[in_thread]),
        _run_numbers(spans),
    )


def grouped(places: Ints, keys: Ints) -> Iterator[Ints]:
    """The places that share a key, still in their order. `keys` has one for every span."""
    ordered = places[np.argsort(keys[places], kind="stable")]
    if len(ordered):
        yield from np.split(ordered, np.flatnonzero(np.diff(keys[ordered])) + 1)


def _long_lived(spans: Spans, parent: Ints, duration: Ints, self_time: Ints) -> Flags:
    """Connections, subscriptions and the like, which last as long as someone listens."""
    found = spans.named(WEBSOCKET, *filter(_SUBSCRIPTION.fullmatch, spans.operations))
    is_sql = spans.named(STATEMENT, TRANSACTION)
    for calls in grouped(np.flatnonzero(~is_sql), spans.operation):
        name = spans.operations[spans.operation[calls[0]]]
        # A function that only sets a subscription up is named alike, but soon returns.
        least = _LONG_SUBSCRIPTION_NS if "subscri" in name.lower() else _LONG_NS
        if np.median(duration[calls]) >= least:
            found[calls] |= 2 * self_time[calls].sum() > duration[calls].sum()
    for below, above in ancestry(parent):
        found[above[found[below] & (spans.end[above] >= spans.end[below])]] = True
    return found
