"""What is worked out once about every span, for the tables and the rules to share."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.t3.traces.clock import foreground_times, self_times
from workbench.t3.traces.columns import Flags, Ints, Spans
from workbench.t3.traces.names import statement_label
from workbench.t3.traces.runs import run_numbers
from workbench.t3.traces.span import STATEMENT, TRANSACTION, WEBSOCKET
from workbench.t3.traces.tree import NONE, ancestry, enclosing, named_parents, nearest

NO_OPERATION = "(no operation)"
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
        return self.spans.operations[self.owner[place]] or NO_OPERATION

    def statement_of(self, place: int) -> str:
        return self.spans.statements[int(self.spans.statement[place])]

    def label_of(self, place: int) -> str:
        if statement := self.statement_of(place):
            return statement_label(statement, self.operation_of(place))
        return self.spans.operations[int(self.spans.operation[place])]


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
        foreground_times(spans, parent, ~is_long_lived),
        is_long_lived,
        np.where(owner == NONE, 0, spans.operation[owner]),
        np.where(in_thread == NONE, 0, spans.thread[in_thread]),
        run_numbers(spans),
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
