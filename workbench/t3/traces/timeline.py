"""What is worked out once about every span, for the tables and the rules to share."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.t3.traces.clock import foreground_times, self_times
from workbench.t3.traces.columns import Flags, Ints, Spans
from workbench.t3.traces.names import statement_label
from workbench.t3.traces.span import STARTUP, STATEMENT, TRANSACTION, WEBSOCKET
from workbench.t3.traces.tree import NONE, ancestry, enclosing, named_parents, nearest

NO_OPERATION = "(no operation)"
LONG_NS = 30 * 10**9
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
    run: Ints  # the number of restarts before it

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
        return self.spans.operations[self.owner[place]] or NO_OPERATION

    def statement_of(self, place: int) -> str:
        return self.spans.statements[self.spans.statement[place]]

    def label_of(self, place: int) -> str:
        if statement := self.statement_of(place):
            return statement_label(statement, self.operation_of(place))
        return self.spans.operations[self.spans.operation[place]]


def timeline_of(spans: Spans) -> Timeline:
    named = named_parents(spans)
    parent, duration = enclosing(spans, named), spans.end - spans.start
    self_time = self_times(spans, parent)
    is_long_lived = _long_lived(spans, parent, duration, self_time)
    owner = nearest(parent, ~spans.named(STATEMENT, TRANSACTION))
    in_thread = nearest(parent, spans.thread > 0)
    return Timeline(
        spans,
        parent,
        int(np.sum((named == NONE) & (spans.parent_id != 0))),
        duration,
        self_time,
        np.minimum(foreground_times(spans, ~is_long_lived), self_time),
        is_long_lived,
        np.where(owner == NONE, 0, spans.operation[owner]),
        np.where(in_thread == NONE, 0, spans.thread[in_thread]),
        _runs(spans),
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
        if np.median(duration[calls]) >= LONG_NS:
            found[calls] |= 2 * self_time[calls].sum() > duration[calls].sum()
    for below, above in ancestry(parent):
        found[above[found[below] & (spans.end[above] >= spans.end[below])]] = True
    return found


def _runs(spans: Spans) -> Ints:
    starts = spans.start[spans.named(STARTUP)]
    # A server builds its services before that span opens, which is no run of its own.
    restarts = starts[starts - spans.start[0] > 4 * LONG_NS] if len(starts) == 1 else starts[1:]
    return np.searchsorted(restarts, spans.start, "right").astype(np.int64)
