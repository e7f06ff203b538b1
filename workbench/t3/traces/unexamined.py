"""What this trace, or any trace, does not show."""

from collections.abc import Iterator

import numpy as np

from workbench.t3.traces.columns import MOST_NAMES, MOST_SPANS, OTHER
from workbench.t3.traces.facts import Facts
from workbench.t3.traces.rotation import missing_ages
from workbench.t3.traces.trend import FEWEST_CALLS
from workbench.text import counted, some

_MOST_NAMED = 3


def unexamined(facts: Facts) -> list[str]:
    return [
        *_unfollowed(facts),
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
    if timeline.is_long_lived.any():
        yield "Self time and growth in connections, subscriptions and other long waits."
    if timeline.orphans:
        yield (
            f"The callers of {counted(timeline.orphans, 'span')}, whose parents are not in these "
            "files: still open, rotated away or never traced."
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
        numbers = some([f".{each}" for each in ages], _MOST_NAMED)
        yield f"Rotated files that are missing from the set: {numbers}."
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
