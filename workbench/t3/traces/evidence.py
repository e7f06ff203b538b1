"""The figures behind the finding that an operation slows."""

from workbench.diagnosis.finding import Evidence
from workbench.t3.traces.breakdown import Part
from workbench.t3.traces.culprits import Culprit
from workbench.t3.traces.facts import Facts

_LEAST_SHARE = 0.05  # a statement may be a small part, when its rows are decoded outside it


class SlowingEvidence(Evidence, total=False):
    operation: str
    thread: str
    calls: int
    early_ns: int
    late_ns: int
    growth: float
    growth_of_the_rest: float | None
    lost_ns: int
    repeats: int
    shape: str
    callers: list[str]
    bystanders: list[str]
    statement: str
    statement_in: str
    statement_share: float
    early_runs_per_call: float
    late_runs_per_call: float


def growing_statement(facts: Facts, culprit: Culprit) -> Part | None:
    statements = (p for p in culprit.breakdown.parts if facts.timeline.statement_of(p.example))
    growing = (part for part in statements if part.is_growing)
    return next((p for p in growing if culprit.breakdown.share(p) >= _LEAST_SHARE), None)


def evidence_of(facts: Facts, culprit: Culprit) -> SlowingEvidence:
    timeline, series, trend = facts.timeline, culprit.series, culprit.series.trend
    evidence: SlowingEvidence = {
        "operation": timeline.operation_of(series.calls[0]),
        "calls": len(series.calls),
        "early_ns": round(trend.early_ns),
        "late_ns": round(trend.late_ns),
        "growth": round(trend.growth, 2),
        "growth_of_the_rest": series.pace and round(series.pace, 2),
        "lost_ns": round(series.lost_ns),
        "repeats": len(series.repeats),
        "shape": "step" if trend.is_step else "gradual",
        "callers": [timeline.label_of(each.calls[0]) for each in culprit.callers],
        "bystanders": [timeline.label_of(each.calls[0]) for each in culprit.bystanders],
    }
    if series.thread:
        evidence["thread"] = facts.thread(series.thread)
    if timeline.statement_of(series.calls[0]):
        evidence["statement"] = timeline.statement_of(series.calls[0])
    elif part := growing_statement(facts, culprit):
        evidence["statement"] = timeline.statement_of(part.example)
        evidence["statement_in"] = timeline.operation_of(part.example)
        evidence["statement_share"] = round(culprit.breakdown.share(part), 3)
        evidence["early_runs_per_call"] = round(part.early_runs, 2)
        evidence["late_runs_per_call"] = round(part.late_runs, 2)
    return evidence
