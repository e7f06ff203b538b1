"""Where the time went: by operation, by statement, and in spans that only stay open."""

import numpy as np

from workbench.diagnosis.finding import Record, Table
from workbench.t3.traces.columns import Ints
from workbench.t3.traces.timeline import Timeline, grouped
from workbench.t3.traces.tree import ancestry


def operations(timeline: Timeline) -> Table:
    spans, count = timeline.spans, len(timeline.spans)
    is_nested, statements = np.zeros(count, bool), np.zeros(count, np.int64)
    for below, above in ancestry(timeline.parent):
        is_nested[below] |= spans.operation[below] == spans.operation[above]
        statements += np.bincount(above[spans.statement[below] > 0], minlength=count)
    rows: list[Record] = [
        {
            "operation": spans.operations[spans.operation[calls[0]]],
            "calls": len(calls),
            "percent": _percent(timeline, calls),
            "foreground_ns": int(timeline.foreground[calls].sum()),
            "self_ns": int(timeline.self_time[calls].sum()),
            "total_ns": int(timeline.duration[calls[~is_nested[calls]]].sum()),
            "median_ns": int(np.median(timeline.duration[calls])),
            "statements_per_call": round(float(statements[calls].mean()), 2),
            "failed": int(spans.has_failed[calls].sum()),
        }
        for calls in grouped(np.flatnonzero(~timeline.is_long_lived), spans.operation)
    ]
    note = (
        "Total time includes the spans inside an operation, and self time does not. Foreground "
        "time also leaves out moments when a newer span was open, so it adds up to the busy time."
    )
    rows.sort(key=lambda row: -row["foreground_ns"])
    return Table("Where the time went", rows, note)


def statements(timeline: Timeline) -> Table:
    spans = timeline.spans
    calls_of = np.bincount(spans.operation)
    rows: list[Record] = []
    for runs in grouped(np.flatnonzero(spans.statement), timeline.step):
        calls = int(calls_of[timeline.owner[runs[0]]])
        rows.append(
            {
                "statement": timeline.label_of(runs[0]),
                "operation": timeline.operation_of(runs[0]),
                "runs": len(runs),
                "runs_per_call": round(len(runs) / calls, 3) if calls else None,
                "total_ns": int(timeline.duration[runs].sum()),
                "median_ns": int(np.median(timeline.duration[runs])),
                "longest_ns": int(timeline.duration[runs].max()),
            }
        )
    rows.sort(key=lambda row: -row["total_ns"])
    note = "Each is listed under the nearest operation around it. Values are replaced by ?."
    return Table("SQL statements", rows, note)


def long_lived(timeline: Timeline) -> Table:
    spans = timeline.spans
    rows: list[Record] = [
        {
            "operation": spans.operations[spans.operation[calls[0]]],
            "calls": len(calls),
            "open_ns": int(timeline.duration[calls].sum(dtype=float)),
            "longest_ns": int(timeline.duration[calls].max()),
        }
        for calls in grouped(np.flatnonzero(timeline.is_long_lived), spans.operation)
    ]
    rows.sort(key=lambda row: -row["open_ns"])
    note = "Staying open is not counted as busy time. The spans inside them are."
    return Table("Connections, subscriptions and other long waits", rows, note)


def _percent(timeline: Timeline, calls: Ints) -> float:
    return round(100 * int(timeline.foreground[calls].sum()) / (timeline.busy_ns or 1), 1)
