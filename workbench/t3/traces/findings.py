"""What is worth telling about a trace, as a person would say it."""

from collections.abc import Iterator

import numpy as np

from workbench.diagnosis.finding import Evidence, Finding
from workbench.t3.traces.facts import Facts
from workbench.t3.traces.series import Verdict
from workbench.t3.traces.slowing import slowing
from workbench.t3.traces.timeline import grouped
from workbench.t3.traces.wording import duration

_STALL_NS, _FEWEST_STALLS = 50 * 10**6, 10
_GENERAL_GROWTH = 2


class PaceEvidence(Evidence, total=False):
    operation: str
    statement: str
    calls: int
    median_ns: int
    total_ns: int
    operations: int
    growth: float


def findings(facts: Facts) -> list[Finding]:
    found = [*(slowing(facts, each) for each in facts.culprits), *_stalls(facts), *_general(facts)]
    return sorted(found, key=lambda each: -each.weight)


def _stalls(facts: Facts) -> Iterator[Finding]:
    """A trace of a thread that was already long shows no growth, only a statement that is slow."""
    timeline = facts.timeline
    told = {timeline.step[p.example] for c in facts.culprits for p in c.breakdown.parts[:1]}
    for calls in grouped(np.flatnonzero(timeline.spans.statement), timeline.step):
        # Without the time in which it waited for another's transaction.
        spent, first = timeline.foreground[calls], calls[0]
        median, total = int(np.median(spent)), int(spent.sum())
        if len(calls) < _FEWEST_STALLS or median < _STALL_NS or timeline.step[first] in told:
            continue
        operation, share = timeline.operation_of(first), total / timeline.busy_ns
        evidence: PaceEvidence = {"operation": operation, "statement": timeline.statement_of(first)}
        evidence |= {"calls": len(calls), "median_ns": median, "total_ns": total}
        yield Finding(
            "slow-statement",
            f"A statement in {operation} takes {duration(median)} each time, and ran "
            f"{len(calls):,} times: {share:.0%} of the busy time. It is {timeline.label_of(first)}",
            evidence,
            "T3 can do nothing else while a statement runs. Find its full text in that operation's "
            "code, and try an index or a narrower query with `workbench try-fix`.",
            share,
        )


def _general(facts: Facts) -> Iterator[Finding]:
    slowed = [
        each
        for each in facts.followed
        if each.verdict is Verdict.WITH_THE_REST and not each.trend.is_step
    ]
    growth = float(np.median([each.pace or 1 for each in slowed] or [1]))
    if growth >= _GENERAL_GROWTH and 2 * len(slowed) > len(facts.followed):
        evidence: PaceEvidence = {"operations": len(slowed), "growth": round(growth, 2)}
        yield Finding(
            "general-slowdown",
            f"The whole server slows as the trace goes on: {len(slowed):,} of the "
            f"{len(facts.followed):,} operations and statements that could be followed end up "
            f"taking about {growth:.1f} times as long.",
            evidence,
            "Look outside any one function: at the machine's load and free memory, and at the size "
            "of the server's heap.",
            1 - 2 / (1 + growth),  # the share of a steady rise that lies above its start
        )
