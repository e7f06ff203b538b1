"""The tables of a trace's diagnosis."""

from workbench.diagnosis.finding import Record, Table
from workbench.t3.traces import time_tables
from workbench.t3.traces.facts import Facts
from workbench.t3.traces.trend import FEWEST_CALLS


def tables_of(facts: Facts) -> dict[str, Table]:
    return {
        "operations": time_tables.operations(facts.timeline),
        "trends": _trends(facts),
        "growth": _growth(facts),
        "statements": time_tables.statements(facts.timeline),
        "long_lived": time_tables.long_lived(facts.timeline),
        "files": _files(facts),
    }


def _trends(facts: Facts) -> Table:
    rows: list[Record] = [
        {
            "name": facts.timeline.label_of(each.calls[0]),
            "verdict": each.verdict.value,
            "calls": len(each.calls),
            "early_ns": round(each.trend.early_ns),
            "late_ns": round(each.trend.late_ns),
            "growth": round(each.trend.growth, 2),
        }
        for each in facts.followed
    ]
    note = (
        f"Medians of the first and last quarter of the calls, where there are {FEWEST_CALLS} or "
        "more. If one thread or one run of the server slows most, the row is for that one."
    )
    return Table("How operations and statements change over the trace", rows, note)


def _growth(facts: Facts) -> Table:
    timeline, rows = facts.timeline, []
    for culprit in facts.culprits:
        if timeline.statement_of(culprit.series.calls[0]):
            continue
        whole = timeline.label_of(culprit.series.calls[0])
        for part in culprit.breakdown.parts:
            name = timeline.label_of(part.example)
            if not timeline.statement_of(part.example):
                name = "self time" if name == whole else f"self time of {name}"
            rows.append(
                {
                    "part": f"{whole}: {name}",
                    "early_runs": round(part.early_runs, 2),
                    "late_runs": round(part.late_runs, 2),
                    "early_ns": round(part.early_ns),
                    "late_ns": round(part.late_ns),
                    "percent_of_growth": round(100 * culprit.breakdown.share(part), 1),
                }
            )
    note = "Runs and times are for one typical call of the operation that slows."
    return Table("What runs inside an operation that slows", rows, note)


def _files(facts: Facts) -> Table:
    rows: list[Record] = [
        {
            "file": facts.file(each),
            "bytes": each.bytes,
            "spans": each.spans,
            "other_records": each.foreign,
            "unreadable_lines": each.bad_lines,
        }
        for each in facts.trace.files
    ]
    return Table("Files read, oldest first", rows, "Bytes are counted after unzipping.")
