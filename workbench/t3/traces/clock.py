"""Whose time it was, when spans nest and overlap."""

import numpy as np

from workbench.t3.traces.columns import Flags, Ints, Spans
from workbench.t3.traces.tree import NONE, ancestry

_BATCH = 20_000  # Python's own numbers take five times the room


def self_times(spans: Spans, parent: Ints) -> Ints:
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


def foreground_times(spans: Spans, parent: Ints, counts: Flags) -> Ints:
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
