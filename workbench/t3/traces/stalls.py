"""Work that holds the database too long every time. A thread that is already long shows so."""

from collections.abc import Iterator

import numpy as np

from workbench.diagnosis.finding import Evidence, Finding
from workbench.t3.traces.columns import Ints
from workbench.t3.traces.facts import Facts
from workbench.t3.traces.span import TRANSACTION
from workbench.t3.traces.timeline import Timeline, grouped
from workbench.t3.traces.tree import NONE, nearest
from workbench.t3.traces.wording import duration

_STALL_NS, _FEWEST_CALLS = 50 * 10**6, 10  # about the shortest delay that a person notices


class StallEvidence(Evidence, total=False):
    operation: str
    statement: str
    calls: int
    median_ns: int
    total_ns: int


def stalls(facts: Facts) -> Iterator[Finding]:
    """Foreground times are used, since a statement's own includes waiting for the connection."""
    timeline, spans = facts.timeline, facts.timeline.spans
    is_sql, is_transaction = spans.statement > 0, spans.named(TRANSACTION)
    told = {timeline.owner[each.series.calls[0]] for each in facts.culprits}
    growing = (part for each in facts.culprits for part in each.breakdown.parts if part.is_growing)
    told_steps = {timeline.step[part.example] for part in growing}
    for runs in grouped(np.flatnonzero(is_sql), timeline.step):
        if _is_stall(timeline.foreground[runs]):
            told.add(timeline.owner[runs[0]])
            if timeline.step[runs[0]] not in told_steps:
                yield _slow_statement(timeline, runs)
    direct = np.flatnonzero(is_sql & (timeline.parent != NONE))
    held = timeline.foreground.copy()
    np.add.at(held, timeline.parent[direct], timeline.foreground[direct])
    holds = (nearest(timeline.parent, is_transaction) != NONE) & ~is_sql & ~is_transaction
    for calls in grouped(np.flatnonzero(holds), spans.operation):
        if _is_stall(held[calls]) and timeline.owner[calls[0]] not in told:
            inside = direct[np.isin(timeline.parent[direct], calls)]
            yield _slow_operation(timeline, calls[0], held[calls], inside)


def _is_stall(spent: Ints) -> bool:
    return len(spent) >= _FEWEST_CALLS and bool(np.median(spent) >= _STALL_NS)


def _measured(timeline: Timeline, first: int, spent: Ints) -> tuple[StallEvidence, str, float]:
    evidence: StallEvidence = {"operation": timeline.operation_of(first), "calls": len(spent)}
    evidence |= {"median_ns": int(np.median(spent)), "total_ns": int(spent.sum())}
    share = evidence["total_ns"] / timeline.busy_ns
    cost = f"takes {duration(evidence['median_ns'])} each time, and ran {len(spent):,} times"
    return evidence, f"{cost}: {share:.0%} of the busy time.", share


def _slow_statement(timeline: Timeline, runs: Ints) -> Finding:
    evidence, cost, share = _measured(timeline, runs[0], timeline.foreground[runs])
    evidence["statement"] = timeline.statement_of(runs[0])
    return Finding(
        "slow-statement",
        f"A statement in {evidence['operation']} {cost} It is {timeline.label_of(runs[0])}.",
        evidence,
        "T3 can do nothing else while a statement runs. Find its full text in T3's code, and try "
        "an index or a narrower query with `workbench try-fix`.",
        share,
    )


def _slow_operation(timeline: Timeline, first: int, spent: Ints, statements: Ints) -> Finding:
    evidence, cost, share = _measured(timeline, first, spent)
    summary = f"{evidence['operation']} runs inside a transaction, {cost}"
    if len(statements):
        runs = max(grouped(statements, timeline.step), key=lambda r: timeline.foreground[r].sum())
        evidence["statement"] = timeline.statement_of(runs[0])
        part = timeline.foreground[runs].sum() / evidence["total_ns"]
        summary += f" Its costliest statement is {part:.0%} of that: {timeline.label_of(runs[0])}."
    advice = (
        "Every other write waits for it. See whether it reads a thread's whole history where it "
        "needs only what changed. `workbench diagnose` on the database shows the largest threads."
    )
    return Finding("slow-operation", summary, evidence, advice, share)
