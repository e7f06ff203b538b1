"""What this trace, or any trace, does not show."""

from collections.abc import Iterator

import numpy as np

from workbench.t3.traces.columns import MOST_NAMES, MOST_SPANS, OTHER
from workbench.t3.traces.facts import Facts
from workbench.t3.traces.names import UNNAMED
from workbench.t3.traces.rotation import missing_ages
from workbench.t3.traces.span import TRANSACTION
from workbench.t3.traces.trend import FEWEST_CALLS
from workbench.t3.traces.verdict import Verdict, is_costly
from workbench.text import counted, some

_MOST_NAMED = 3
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
    is_counted = ~timeline.is_long_lived & (spans.statement == 0)
    calls = np.bincount(spans.operation[is_counted], minlength=len(spans.operations))
    spent = np.bincount(spans.operation, timeline.foreground)
    rare = np.flatnonzero((calls > 0) & (calls < FEWEST_CALLS))
    if len(rare):
        names = [spans.operations[each] for each in sorted(rare, key=lambda each: -spent[each])]
        yield (
            f"Growth in {counted(len(rare), 'operation')} with fewer than {FEWEST_CALLS} calls, "
            f"too few to tell: {some(names, _MOST_NAMED)}."
        )
    _, runs = np.unique(timeline.step[spans.statement > 0], return_counts=True)
    if few := int(np.sum(runs < FEWEST_CALLS)):
        yield f"Growth in {counted(few, 'statement')} with fewer than {FEWEST_CALLS} runs."
    if np.any(spans.named(TRANSACTION) & (timeline.owner == 0)):
        yield "Growth in transactions outside any operation, other than in their statements."
    if unnamed := int(spans.named(UNNAMED).sum()):
        yield f"Growth in {counted(unnamed, 'span')} whose names may hold content: {UNNAMED}."
    if timeline.is_long_lived.any():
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
