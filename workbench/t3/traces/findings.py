"""What is worth telling about a trace, as a person would say it."""

from collections.abc import Iterator
from statistics import median

from workbench.base.text import some
from workbench.diagnosis.finding import Evidence, Finding
from workbench.t3.traces.facts import Facts
from workbench.t3.traces.names import duration, times
from workbench.t3.traces.series import LEAST_GROWTH, Culprit, Part, Verdict
from workbench.t3.traces.spans import TRANSACTION, Ints, at, column
from workbench.t3.traces.timeline import NONE, Timeline, grouped, places_of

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


def _growing_statement(facts: Facts, culprit: Culprit) -> Part | None:
    statements = (p for p in culprit.breakdown.parts if facts.timeline.statement_of(p.example))
    growing = (part for part in statements if part.is_growing)
    return next((p for p in growing if culprit.breakdown.share(p) >= _LEAST_SHARE), None)


def _evidence_of(facts: Facts, culprit: Culprit) -> SlowingEvidence:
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
    elif part := _growing_statement(facts, culprit):
        evidence["statement"] = timeline.statement_of(part.example)
        evidence["statement_in"] = timeline.operation_of(part.example)
        evidence["statement_share"] = round(culprit.breakdown.share(part), 3)
        evidence["early_runs_per_call"] = round(part.early_runs, 2)
        evidence["late_runs_per_call"] = round(part.late_runs, 2)
    return evidence


_MOST_NAMED = 3


def slowing(facts: Facts, culprit: Culprit) -> Finding:
    timeline, series, trend = facts.timeline, culprit.series, culprit.series.trend
    evidence, first = _evidence_of(facts, culprit), series.calls[0]
    subject = evidence["operation"]
    if timeline.statement_of(first):
        subject = f"A statement in {subject}"
    verb = (
        "turns slower at one point, and stays so" if trend.is_step else "slows as the run goes on"
    )
    where = f" in thread {evidence['thread']}" if "thread" in evidence else ""
    share = min(series.lost_ns / timeline.busy_ns, 1)
    sentences = [
        f"{subject} {verb}: from {duration(trend.early_ns)} a call to {duration(trend.late_ns)} "
        f"({trend.growth:.1f} times), over {len(series.calls):,} calls{where}.",
        *(
            [f"It slows in {len(series.repeats):,} more of the runs or threads too."]
            if series.repeats
            else []
        ),
        f"That cost {duration(series.lost_ns)}, or {share:.1%} of the busy time.",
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


def _carriers(facts: Facts, culprit: Culprit) -> list[str]:
    timeline, breakdown, sentences = facts.timeline, culprit.breakdown, []
    if timeline.statement_of(first := culprit.series.calls[0]):
        return [f"It is {timeline.label_of(first)}."]
    largest, part = breakdown.parts[0], _growing_statement(facts, culprit)
    if not timeline.statement_of(largest.example):
        sentences.append(
            f"{breakdown.share(largest):.0%} of the growth is outside any statement, in the self "
            f"time of {timeline.label_of(largest.example)}."
        )
    if part:
        often = f"{times(part.late_runs)} a call"
        often += f", up from {times(part.early_runs)}" if part.runs_more else ""
        sentences.append(
            f"One statement carries {breakdown.share(part):.0%} of the growth, going from "
            f"{duration(part.early_ns)} to {duration(part.late_ns)}. It runs {often}, in "
            f"{timeline.operation_of(part.example)}: {timeline.label_of(part.example)}."
        )
    return sentences


def _advice(facts: Facts, culprit: Culprit) -> str:
    part = _growing_statement(facts, culprit)
    if (part or culprit.breakdown.parts[0]).runs_more:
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


# Work that holds the database too long every time. A thread that is already long shows so.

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
    told = {timeline.owner[each.series.calls[0]] for each in facts.culprits}
    growing = (part for each in facts.culprits for part in each.breakdown.parts if part.is_growing)
    told_steps = {timeline.step[part.example] for part in growing}
    for runs in grouped(timeline.statements, timeline.step):
        if _is_stall([*at(timeline.foreground, runs)]):
            told.add(timeline.owner[runs[0]])
            if timeline.step[runs[0]] not in told_steps:
                yield _slow_statement(timeline, runs)
    direct = [each for each in timeline.statements if timeline.parent[each] != NONE]
    held = column(timeline.foreground)
    for place in direct:
        held[timeline.parent[place]] += timeline.foreground[place]
    in_transactions = timeline.within(places_of(spans.named(TRANSACTION))).items()
    holding = (each for each, call in in_transactions if each != call and not spans.statement[each])
    for calls in grouped(sorted(holding), spans.operation):
        if _is_stall(spent := [*at(held, calls)]) and timeline.owner[calls[0]] not in told:
            callers = set(calls)
            inside = [each for each in direct if timeline.parent[each] in callers]
            yield _slow_operation(timeline, calls[0], spent, inside)


def _is_stall(spent: Ints) -> bool:
    return len(spent) >= _FEWEST_CALLS and median(spent) >= _STALL_NS


def _measured(timeline: Timeline, first: int, spent: Ints) -> tuple[StallEvidence, str, float]:
    evidence: StallEvidence = {"operation": timeline.operation_of(first), "calls": len(spent)}
    evidence |= {"median_ns": int(median(spent)), "total_ns": sum(spent)}
    share = evidence["total_ns"] / timeline.busy_ns
    cost = f"takes {duration(evidence['median_ns'])} each time, and ran {len(spent):,} times"
    return evidence, f"{cost}: {share:.0%} of the busy time.", share


def _slow_statement(timeline: Timeline, runs: Ints) -> Finding:
    evidence, cost, share = _measured(timeline, runs[0], [*at(timeline.foreground, runs)])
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
    if statements:
        runs = max(
            grouped(statements, timeline.step), key=lambda r: sum(at(timeline.foreground, r))
        )
        evidence["statement"] = timeline.statement_of(runs[0])
        part = sum(at(timeline.foreground, runs)) / evidence["total_ns"]
        summary += f" Its costliest statement is {part:.0%} of that: {timeline.label_of(runs[0])}."
    advice = (
        "Every other write waits for it. See whether it reads a thread's whole history where it "
        "needs only what changed. `workbench diagnose` on the database shows the largest threads."
    )
    return Finding("slow-operation", summary, evidence, advice, share)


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
    growth = float(median([each.pace or 1 for each in slowed] or [1]))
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
