"""A trace's totals, and the paragraph that opens its diagnosis."""

import numpy as np

from workbench.diagnosis.finding import Record, Table
from workbench.t3.traces.facts import Facts
from workbench.t3.traces.runs import restarts
from workbench.t3.traces.wording import duration
from workbench.text import counted

_MOST_NAMED = 3


def totals_of(facts: Facts) -> Record:
    timeline, spans, files = facts.timeline, facts.trace.spans, facts.trace.files
    return {
        "kind": "trace",
        "files": len(files),
        "trace_bytes": sum(each.bytes for each in files),
        "spans": len(spans),
        "statements": int(np.count_nonzero(spans.statement)),
        "failed_spans": int(spans.has_failed.sum()),
        "restarts": len(restarts(spans)),
        "elapsed_ns": int(spans.end.max() - spans.start[0]),
        "busy_ns": timeline.busy_ns,
        "sql_ns": int(timeline.foreground[spans.statement > 0].sum()),
    }


def overview(facts: Facts, totals: Record, operations: Table) -> str:
    names = [facts.file(each) for each in facts.trace.files]
    files = f" from {len(names)} files, {names[0]} to {names[-1]}," if len(names) > 1 else ""
    restarts = f" and {counted(totals['restarts'], 'restart')}" if totals["restarts"] else ""
    sentences = [
        f"A trace of T3's server{files} with {counted(totals['spans'], 'span')} over "
        f"{duration(totals['elapsed_ns'])}{restarts}. A span is one timed call of an operation, "
        "such as a request, a function or an SQL statement (sql.execute)."
    ]
    if totals["busy_ns"]:
        most = (f"{r['operation']} ({r['percent']:.0f}%)" for r in operations.rows[:_MOST_NAMED])
        sentences.append(
            f"The server was busy, with a call under way, for {duration(totals['busy_ns'])}. "
            f"The largest shares went to {', '.join(most)}."
        )
    if not facts.followed:
        sentences.append("Nothing ran often enough to tell whether it slows.")
    else:
        slowing = sum(each.is_slowing for each in facts.followed)
        sentences.append(
            f"Of the operations and statements, {len(facts.followed):,} ran often enough to follow "
            f"over time, and {slowing or 'none'} of those clearly slowed more than the rest."
        )
        if slowing > len(facts.culprits):
            sentences.append(f"That comes down to {counted(len(facts.culprits), 'cause')}.")
    return " ".join(sentences)
