"""Which span ran inside which, whose time it was, and in which run of the server."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, compress
from operator import sub
from statistics import median

from workbench.t3.traces.names import statement_label
from workbench.t3.traces.spans import (
    STARTUP,
    STATEMENT,
    TRANSACTION,
    WEBSOCKET,
    Ints,
    Spans,
    at,
    column,
)

NONE = -1  # in the place of a span
_DEEPEST = 200
_LONGEST_BOOT_NS, _SHORTEST_PAUSE_NS = 120 * 10**9, 60 * 10**9
_USUAL_GAPS_IN_A_PAUSE = 50
_SERVING = ("orchestration.command.", "ws.rpc.", "http.server")
_NO_OPERATION = "(no operation)"
_LONG_NS, _LONG_SUBSCRIPTION_NS = 30 * 10**9, 10**9
_SUBSCRIPTION = re.compile(r"(?:ws\.rpc|RpcServer)\.(?:.*\.)?(?:subscribe\w*|attach|connect)")


@dataclass(frozen=True)
class Timeline:
    """What is worked out once about every span, for the tables and the rules to share."""

    spans: Spans
    parent: Ints
    outermost_first: Ints  # every place, each after its parent's
    orphans: int  # spans that name a parent which is not in the trace
    duration: Ints
    self_time: Ints
    foreground: Ints
    is_long_lived: Sequence[bool]
    owner: Ints  # the operation that a span is, or that a statement or a transaction ran in
    thread: Ints  # its own, or else that of a span around it
    run: Ints  # rises at each restart of the server

    @cached_property
    def busy_ns(self) -> int:
        return sum(self.foreground)

    @cached_property
    def step(self) -> Ints:
        """One number for each operation, and for each statement within each operation."""
        spans, operations = self.spans, len(self.spans.operations)
        each = zip(spans.statement, self.owner, spans.operation, strict=True)
        return column(sql * operations + owner if sql else own for sql, owner, own in each)

    @cached_property
    def short_lived(self) -> Ints:
        return column(place for place, is_long in enumerate(self.is_long_lived) if not is_long)

    @cached_property
    def short_lived_by_step(self) -> list[Ints]:
        return grouped(self.short_lived, self.step)

    @cached_property
    def statements(self) -> Ints:
        return places_of(self.spans.statement)

    def alike(self, place: int) -> Ints:
        """Every span of its step."""
        return self._by_step[self.step[place]]

    def within(self, calls: Iterable[int]) -> dict[int, int]:
        """Those calls and the spans inside them, each with the closest call that it is inside."""
        found = {call: call for call in calls}
        waiting = list(found)
        while waiting:
            for child in self._children.get(place := waiting.pop(), ()):
                if child not in found:
                    found[child] = found[place]
                    waiting.append(child)
        return found

    def operation_of(self, place: int) -> str:
        return self.spans.operations[self.owner[place]] or _NO_OPERATION

    def statement_of(self, place: int) -> str:
        return self.spans.statements[self.spans.statement[place]]

    def label_of(self, place: int) -> str:
        if statement := self.statement_of(place):
            return statement_label(statement, self.operation_of(place))
        return self.spans.operations[self.spans.operation[place]]

    @cached_property
    def _by_step(self) -> dict[int, Ints]:
        return {self.step[each[0]]: each for each in grouped(range(len(self.spans)), self.step)}

    @cached_property
    def _children(self) -> dict[int, Ints]:
        return {self.parent[each[0]]: each for each in grouped(range(len(self.spans)), self.parent)}


def timeline_of(spans: Spans) -> Timeline:
    named = _named_parents(spans)
    parent, duration = _enclosing(spans, named), column(map(sub, spans.end, spans.start))
    outermost_first = column(sorted(range(len(spans)), key=_depths(parent).__getitem__))
    self_time = _self_times(spans, parent, duration)
    is_sql = zip(spans.named(STATEMENT, TRANSACTION), spans.operation, strict=True)
    own = column(0 if sql else operation for sql, operation in is_sql)
    is_long_lived = _long_lived(spans, parent, own, duration, self_time)
    # Of two that start together, the inner is the newer.
    oldest_first = sorted(outermost_first, key=spans.start.__getitem__)
    return Timeline(
        spans,
        parent,
        outermost_first,
        sum(each == NONE for each in compress(named, spans.parent_id)),
        duration,
        self_time,
        _foreground_times(spans, (each for each in oldest_first if not is_long_lived[each])),
        is_long_lived,
        _inherited(own, parent, outermost_first),
        _inherited(spans.thread, parent, outermost_first),
        _run_numbers(spans),
    )


def places_of(flags: Sequence[int]) -> Ints:
    return column(compress(range(len(flags)), flags))


def grouped(places: Iterable[int], keys: Ints) -> list[Ints]:
    """The places that share a key, still in their order. `keys` has one for every span."""
    groups: defaultdict[int, array[int]] = defaultdict(lambda: column(()))
    for place in places:
        groups[keys[place]].append(place)
    return [groups[key] for key in sorted(groups)]


def ancestors(parent: Ints, place: int) -> Iterator[int]:
    while (place := parent[place]) != NONE:
        yield place


def time_inside(spans: Spans, outer: Ints, inner: Ints) -> list[int]:
    """For each outer span, the time covered by inner ones that start and end during it."""
    starts, reached = column(at(spans.start, inner)), column(accumulate(at(spans.end, inner), max))
    fresh = map(sub, reached, map(max, starts, [0, *reached]))
    running, covered = column(accumulate(fresh, initial=0)), []
    for place in outer:
        first = bisect_left(starts, spans.start[place])
        last = max(first, bisect_right(reached, spans.end[place]))
        covered.append(running[last] - running[first])
    return covered


def restarts(spans: Spans) -> list[int]:
    """Their times. A server sets itself up before its start-up span opens, but serves nothing."""
    starts = list(compress(spans.start, spans.named(STARTUP)))
    serving = spans.named(*(each for each in spans.operations if each.startswith(_SERVING)))
    latest = spans.start[0] + _LONGEST_BOOT_NS
    up_since = min(next(compress(spans.start, serving), latest), latest)
    return starts if starts and starts[0] > up_since else starts[1:]


def _named_parents(spans: Spans) -> Ints:
    """The place of the span that each names as its parent, if it is in the trace."""
    # Should an id come again after a restart, the latest span to start before the child has it.
    holder = dict(zip(reversed(spans.id), reversed(range(len(spans))), strict=True))
    named = column(())
    for place, (id, parent_id) in enumerate(zip(spans.id, spans.parent_id, strict=True)):
        named.append(holder.get(parent_id, NONE) if parent_id else NONE)
        holder[id] = place
    return named


def _enclosing(spans: Spans, named: Ints) -> Ints:
    """A background job names the span that set it up, long after that ended. It is not inside."""
    parent = column(
        above if above != NONE and start <= spans.end[above] else NONE
        for above, start in zip(named, spans.start, strict=True)
    )
    depths = zip(parent, _depths(parent), strict=True)
    return column(NONE if depth > _DEEPEST else above for above, depth in depths)


def _depths(parent: Ints) -> Ints:
    """Spans in a circle, and those inside them, come out as too deep."""
    depths = column([NONE]) * len(parent)
    for place in range(len(parent)):
        path, above = [], place
        while above != NONE and depths[above] == NONE:
            depths[above] = _DEEPEST
            path.append(above)
            above = parent[above]
        for depth, each in enumerate(reversed(path), 0 if above == NONE else depths[above] + 1):
            depths[each] = depth
    return depths


def _inherited(own: Ints, parent: Ints, outermost_first: Ints) -> Ints:
    """Each span's own number, or where that is 0, that of the closest span around it with one."""
    found = column(own)
    for place in outermost_first:
        if not found[place] and parent[place] != NONE:
            found[place] = found[parent[place]]
    return found


def _self_times(spans: Spans, parent: Ints, duration: Ints) -> Ints:
    """The time in which a span had no child open. Children that overlap count once."""
    own, reached = column(duration), column(spans.start)
    for above, start, end in zip(parent, spans.start, spans.end, strict=True):
        if above != NONE:
            since, until = max(start, reached[above]), min(end, spans.end[above])
            own[above] -= max(until - since, 0)
            reached[above] = max(since, until)
    return own


def _foreground_times(spans: Spans, oldest_first: Iterable[int]) -> Ints:
    """Each moment goes to the newest span then open, so no moment is counted twice.

    The server does one thing at a time, and a span that waits is older than what it waits for.
    """
    times = column([0]) * len(spans)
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

    for place in oldest_first:
        advance(spans.start[place])
        stack.append((place, spans.end[place]))
    advance(max(spans.end))
    return times


def _run_numbers(spans: Spans) -> Ints:
    """A long silence ends a run too: the machine slept, or a start-up went untraced."""
    gaps = column(map(sub, spans.start[1:], accumulate(spans.end, max)))
    usual = median([gap for gap in gaps if gap > 0] or [0])
    least = max(_SHORTEST_PAUSE_NS, _USUAL_GAPS_IN_A_PAUSE * usual)
    resumed = (start for start, gap in zip(spans.start[1:], gaps, strict=True) if gap > least)
    begun = sorted({*restarts(spans), *resumed})
    return column(bisect_right(begun, start) for start in spans.start)


def _long_lived(
    spans: Spans, parent: Ints, operation: Ints, duration: Ints, self_time: Ints
) -> list[bool]:
    """Connections, subscriptions and the like, which last as long as someone listens."""
    found = spans.named(WEBSOCKET, *filter(_SUBSCRIPTION.fullmatch, spans.operations))
    for calls in grouped(places_of(operation), operation):
        # A function that only sets a subscription up is named alike, but soon returns.
        name = spans.operations[operation[calls[0]]]
        least = _LONG_SUBSCRIPTION_NS if "subscri" in name.lower() else _LONG_NS
        is_long = median(at(duration, calls)) >= least
        if is_long and 2 * sum(at(self_time, calls)) > sum(at(duration, calls)):
            for place in calls:
                found[place] = True
    for place in places_of(found):
        for above in ancestors(parent, place):
            found[above] |= spans.end[above] >= spans.end[place]
    return found
