"""The finding that an operation slows: by how much, what carries that, and who pays for it."""

from workbench.diagnosis.finding import Evidence, Finding
from workbench.t3.traces.breakdown import Part
from workbench.t3.traces.culprits import Culprit
from workbench.t3.traces.facts import Facts
from workbench.t3.traces.trend import LEAST_GROWTH
from workbench.t3.traces.wording import duration, times
from workbench.text import some

_MOST_NAMED = 3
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
    shape: str
    callers: list[str]
    bystanders: list[str]
    statement: str
    statement_in: str
    statement_share: float
    early_runs_per_call: float
    late_runs_per_call: float


def slowing(facts: Facts, culprit: Culprit) -> Finding:
    timeline, series, trend = facts.timeline, culprit.series, culprit.series.trend
    evidence, first = _evidence(facts, culprit), series.calls[0]
    subject = evidence["operation"]
    if timeline.statement_of(first):
        subject = f"A statement in {subject}"
    verb = (
        "turns slower at one point, and stays so" if trend.is_step else "slows as the run goes on"
    )
    where = f" in thread {evidence['thread']}" if "thread" in evidence else ""
    share = min(trend.lost_ns / timeline.busy_ns, 1)
    sentences = [
        f"{subject} {verb}: from {duration(trend.early_ns)} a call to {duration(trend.late_ns)} "
        f"({trend.growth:.1f} times), over {len(series.calls):,} calls{where}.",
        f"That cost {duration(trend.lost_ns)}, or {share:.1%} of the busy time.",
        *_carriers(facts, culprit),
    ]
    if callers := evidence["callers"]:
        sentences.append(f"Its callers slow with it: {some(callers, _MOST_NAMED)}.")
    if (series.pace or 1) >= LEAST_GROWTH:
        sentences.append(f"The rest of the server slowed {series.pace:.1f} times meanwhile.")
    weight = share / 2 if trend.is_step else share  # a step may only be a change of work
    return Finding(
        "slowing-operation", " ".join(sentences), evidence, _advice(facts, culprit), weight
    )


def _growing_statement(facts: Facts, culprit: Culprit) -> Part | None:
    statements = (p for p in culprit.breakdown.parts if facts.timeline.statement_of(p.example))
    part = next(statements, None)
    is_growing = part and part.late_ns >= LEAST_GROWTH * part.early_ns
    return part if part and is_growing and culprit.breakdown.share(part) >= _LEAST_SHARE else None


def _evidence(facts: Facts, culprit: Culprit) -> SlowingEvidence:
    timeline, series, trend = facts.timeline, culprit.series, culprit.series.trend
    evidence: SlowingEvidence = {
        "operation": timeline.operation_of(series.calls[0]),
        "calls": len(series.calls),
        "early_ns": round(trend.early_ns),
        "late_ns": round(trend.late_ns),
        "growth": round(trend.growth, 2),
        "growth_of_the_rest": series.pace and round(series.pace, 2),
        "lost_ns": round(trend.lost_ns),
        "shape": "step" if trend.is_step else "gradual",
        "callers": [timeline.label_of(each.calls[0]) for each in culprit.callers],
        "bystanders": [timeline.label_of(each.calls[0]) for each in culprit.bystanders],
    }
    if series.thread:
        evidence["thread"] = facts.thread(series.thread)
    if part := _growing_statement(facts, culprit):
        evidence["statement"] = timeline.statement_of(part.example)
        evidence["statement_in"] = timeline.operation_of(part.example)
        evidence["statement_share"] = round(culprit.breakdown.share(part), 3)
        evidence["early_runs_per_call"] = round(part.early_runs, 2)
        evidence["late_runs_per_call"] = round(part.late_runs, 2)
    return evidence


def _carriers(facts: Facts, culprit: Culprit) -> list[str]:
    timeline, breakdown, sentences = facts.timeline, culprit.breakdown, []
    largest, part = breakdown.parts[0], _growing_statement(facts, culprit)
    if not timeline.statement_of(largest.example):
        sentences.append(
            f"{breakdown.share(largest):.0%} of the growth is outside any statement, in the self "
            f"time of {timeline.label_of(largest.example)}."
        )
    if part:
        often = f"{times(part.late_runs)} a call"
        often += f", up from {times(part.early_runs)}" if _runs_more(part) else ""
        sentences.append(
            f"One statement carries {breakdown.share(part):.0%} of the growth, going from "
            f"{duration(part.early_ns)} to {duration(part.late_ns)}. It runs {often}, in "
            f"{timeline.operation_of(part.example)}: {timeline.label_of(part.example)}."
        )
    return sentences


def _runs_more(part: Part) -> bool:
    return part.late_runs >= LEAST_GROWTH * part.early_runs


def _advice(facts: Facts, culprit: Culprit) -> str:
    part = _growing_statement(facts, culprit)
    if _runs_more(part or culprit.breakdown.parts[0]):
        return "Each call repeats the same work more often. Look for a loop over a growing list."
    if part:
        return (
            "The statement probably goes through more rows each time, such as a thread's whole "
            "history; turning those rows into objects then adds self time. Read only what changed, "
            "or add an index. `workbench diagnose` on the database shows what has grown."
        )
    return (
        "No statement explains it. Look for a growing list that this code goes through, or for "
        "something that it waits for, such as Git or a provider. A CPU profile tells which."
    )
