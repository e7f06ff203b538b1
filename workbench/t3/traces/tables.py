"""A trace's totals, its tables, and what it does not show."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress
from statistics import fmean, median

from workbench.base.text import counted, some
from workbench.diagnosis.finding import Record, Table
from workbench.t3.files.traces import missing_ages
from workbench.t3.traces.facts import Facts
from workbench.t3.traces.names import UNNAMED, duration
from workbench.t3.traces.series import FEWEST_CALLS, Verdict, is_costly
from workbench.t3.traces.spans import MOST_NAMES, MOST_SPANS, OTHER, TRANSACTION, Ints, at, column
from workbench.t3.traces.timeline import NONE, Timeline, ancestors, grouped, places_of, restarts

_MOST_NAMED = 3


def totals_of(facts: Facts) -> Record:
    timeline, spans, files = facts.timeline, facts.trace.spans, facts.trace.files
    return {
        "kind": "trace",
        "files": len(files),
        "trace_bytes": sum(each.bytes for each in files),
        "spans": len(spans),
        "statements": len(timeline.statements),
        "failed_spans": sum(spans.has_failed),
        "restarts": len(restarts(spans)),
        "elapsed_ns": max(spans.end) - spans.start[0],
        "busy_ns": timeline.busy_ns,
        "sql_ns": sum(at(timeline.foreground, timeline.statements)),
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


def _operations(timeline: Timeline) -> Table:
    spans = timeline.spans
    statements = column([0]) * len(spans)  # inside each span
    for place in reversed(timeline.outermost_first):
        if (above := timeline.parent[place]) != NONE:
            statements[above] += statements[place] + bool(spans.statement[place])
    rows: list[Record] = [
        {
            "operation": spans.operations[spans.operation[calls[0]]],
            "calls": len(calls),
            "percent": _percent(timeline, calls),
            "foreground_ns": sum(at(timeline.foreground, calls)),
            "self_ns": sum(at(timeline.self_time, calls)),
            "total_ns": sum(timeline.duration[e] for e in calls if not _is_nested(timeline, e)),
            "median_ns": int(median(at(timeline.duration, calls))),
            "statements_per_call": round(fmean(at(statements, calls)), 2),
            "failed": sum(at(spans.has_failed, calls)),
        }
        for calls in grouped(timeline.short_lived, spans.operation)
    ]
    note = (
        "Total time includes the spans inside an operation, and self time does not. Foreground "
        "time also leaves out moments when a newer span was open, so it adds up to the busy time."
    )
    rows.sort(key=lambda row: -row["foreground_ns"])
    return Table("Where the time went", rows, note)


def _is_nested(timeline: Timeline, place: int) -> bool:
    """Whether it is inside another call of the same operation."""
    operation = timeline.spans.operation
    return operation[place] in at(operation, ancestors(timeline.parent, place))


def _statements(timeline: Timeline) -> Table:
    spans = timeline.spans
    calls_of = Counter(spans.operation)
    rows: list[Record] = []
    for runs in grouped(timeline.statements, timeline.step):
        calls = calls_of[timeline.owner[runs[0]]]
        rows.append(
            {
                "statement": timeline.label_of(runs[0]),
                "operation": timeline.operation_of(runs[0]),
                "runs": len(runs),
                "runs_per_call": round(len(runs) / calls, 3) if calls else None,
                "total_ns": sum(at(timeline.duration, runs)),
                "median_ns": int(median(at(timeline.duration, runs))),
                "longest_ns": max(at(timeline.duration, runs)),
            }
        )
    rows.sort(key=lambda row: -row["total_ns"])
    note = "Each is listed under the nearest operation around it. Values are replaced by ?."
    return Table("SQL statements", rows, note)


def _long_lived(timeline: Timeline) -> Table:
    spans = timeline.spans
    rows: list[Record] = [
        {
            "operation": spans.operations[spans.operation[calls[0]]],
            "calls": len(calls),
            "open_ns": sum(at(timeline.duration, calls)),
            "longest_ns": max(at(timeline.duration, calls)),
        }
        for calls in grouped(places_of(timeline.is_long_lived), spans.operation)
    ]
    rows.sort(key=lambda row: -row["open_ns"])
    note = "Staying open is not counted as busy time. The spans inside them are."
    return Table("Connections, subscriptions and other long waits", rows, note)


def _percent(timeline: Timeline, calls: Ints) -> float:
    return round(100 * sum(at(timeline.foreground, calls)) / (timeline.busy_ns or 1), 1)


def tables_of(facts: Facts) -> dict[str, Table]:
    return {
        "operations": _operations(facts.timeline),
        "trends": _trends(facts),
        "growth": _growth(facts),
        "statements": _statements(facts.timeline),
        "long_lived": _long_lived(facts.timeline),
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


_UNDECIDED = (Verdict.WITH_THE_REST, Verdict.AFTER_RESTART, Verdict.OTHER_THREADS, Verdict.UNCLEAR)


def unexamined(facts: Facts) -> list[str]:
    return [
        *_unfollowed(facts),
        *_undecided(facts),
        *_unread(facts),
        *_unseen_sql(facts),
        "Whether a span computed or waited, as for a disk, Git or a provider: a trace has only "
        "clock time. Nor does it have memory, work outside any span, or spans that never ended.",
    ]


def _unfollowed(facts: Facts) -> Iterator[str]:
    timeline, spans = facts.timeline, facts.trace.spans
    calls = Counter(spans.operation[e] for e in timeline.short_lived if not spans.statement[e])
    spent = Counter[int]()
    for operation, ns in zip(spans.operation, timeline.foreground, strict=True):
        spent[operation] += ns
    rare = sorted(operation for operation, count in calls.items() if count < FEWEST_CALLS)
    if rare:
        names = [spans.operations[each] for each in sorted(rare, key=lambda each: -spent[each])]
        yield (
            f"Growth in {counted(len(rare), 'operation')} with fewer than {FEWEST_CALLS} calls, "
            f"too few to tell: {some(names, _MOST_NAMED)}."
        )
    runs = Counter(at(timeline.step, timeline.statements))
    if few := sum(each < FEWEST_CALLS for each in runs.values()):
        yield f"Growth in {counted(few, 'statement')} with fewer than {FEWEST_CALLS} runs."
    if not all(compress(timeline.owner, spans.named(TRANSACTION))):
        yield "Growth in transactions outside any operation, other than in their statements."
    if unnamed := sum(spans.named(UNNAMED)):
        yield f"Growth in {counted(unnamed, 'span')} whose names may hold content: {UNNAMED}."
    if any(timeline.is_long_lived):
        yield "Self time and growth in connections, subscriptions and other long waits."
    if timeline.orphans:
        yield (
            f"The callers of {counted(timeline.orphans, 'span')}, whose parents are not in these "
            "files: still open, rotated away or never traced."
        )


def _undecided(facts: Facts) -> Iterator[str]:
    rises = [
        f"{facts.timeline.label_of(each.calls[0])} ({each.trend.growth:.1f} times)"
        for each in facts.followed
        if each.verdict in _UNDECIDED and is_costly(facts.timeline, each.calls, each.trend)
    ]
    if rises:
        yield (
            "The cause of rises that may come from noise, the machine's load, a restart or a "
            f"change of thread: {some(rises, _MOST_NAMED)}."
        )


def _unread(facts: Facts) -> Iterator[str]:
    trace, spans = facts.trace, facts.trace.spans
    for file in trace.files:
        if file.fault:
            yield f"The rest of {facts.file(file)}: {file.fault}."
        if file.bad_lines:
            lines = counted(file.bad_lines, "cut-off or unreadable line")
            yield f"{lines} in {facts.file(file)}; the first is line {file.first_bad_line:,}."
    if ages := missing_ages([each.path for each in trace.files]):
        numbers = some([f".{each}" if each else "the current one" for each in ages], _MOST_NAMED)
        yield f"Files that are missing from the set: {numbers}."
    if foreign := sum(each.foreign for each in trace.files):
        yield f"{counted(foreign, 'record')} of other types, such as a browser's spans."
    if trace.repeated:
        yield f"Second copies of {counted(trace.repeated, 'span')}."
    if trace.dropped:
        yield f"The oldest {trace.dropped:,} spans: at most {MOST_SPANS:,} are kept."
    if any(OTHER in each for each in (spans.operations, spans.statements, spans.threads)):
        yield f"Operations, statements or threads past the first {MOST_NAMES:,}, shown as {OTHER}."


def _unseen_sql(facts: Facts) -> Iterator[str]:
    shapes = facts.trace.spans.statements[1:]
    if not shapes:
        yield "SQL: the trace has no statements."
        return
    yield "A statement's rows, values and plan, which a trace does not hold."
    if any(each.endswith("…") for each in shapes):
        yield (
            "The ends of long statements: T3 keeps 200 characters. Two that begin alike in one "
            "operation are counted as one."
        )
