"""The finding that an operation slows: by how much, what carries that, and who pays for it."""

from workbench.diagnosis.finding import Finding
from workbench.t3.traces.culprits import Culprit
from workbench.t3.traces.evidence import evidence_of, growing_statement
from workbench.t3.traces.facts import Facts
from workbench.t3.traces.trend import LEAST_GROWTH
from workbench.t3.traces.wording import duration, times
from workbench.text import some

_MOST_NAMED = 3


def slowing(facts: Facts, culprit: Culprit) -> Finding:
    timeline, series, trend = facts.timeline, culprit.series, culprit.series.trend
    evidence, first = evidence_of(facts, culprit), series.calls[0]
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
    largest, part = breakdown.parts[0], growing_statement(facts, culprit)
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
    part = growing_statement(facts, culprit)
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
