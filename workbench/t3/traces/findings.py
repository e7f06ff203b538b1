"""What is worth telling about a trace, as a person would say it."""

from collections.abc import Iterator

import numpy as np

from workbench.diagnosis.finding import Evidence, Finding
from workbench.t3.traces.facts import Facts
from workbench.t3.traces.slowing import slowing
from workbench.t3.traces.stalls import stalls
from workbench.t3.traces.verdict import Verdict

_GENERAL_GROWTH = 2


class PaceEvidence(Evidence, total=False):
    operations: int
    growth: float


def findings(facts: Facts) -> list[Finding]:
    found = [*(slowing(facts, each) for each in facts.culprits), *stalls(facts), *_general(facts)]
    return sorted(found, key=lambda each: -each.weight)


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
