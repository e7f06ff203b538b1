"""A gate's verdict for a terminal. One fault shows at many points, so only its worst is told."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from workbench.results.change import FAILING, Change, Judgement
from workbench.results.metrics import show
from workbench.results.reproduce import RECORDED
from workbench.text import counted, printable, some

_MOST_CALLERS = 3


def grouped(changes: Sequence[Change]) -> list[tuple[Change, int]]:
    """The worst change of each kind, study, variant and metric, and how many more there are."""
    groups: defaultdict[tuple[object, ...], list[Change]] = defaultdict(list)
    for change in changes:
        # A limit and a shape are two budgets, and mending one may not mend the other.
        is_shape_budget = change.kind == "over budget" and bool(change.along)
        groups[change.kind, is_shape_budget, *measurement(change)].append(change)
    return [(first, len(rest)) for first, *rest in groups.values()]


def headline(verdict: Judgement) -> str:
    counts = Counter(change.kind for change in verdict.changes)
    tally = "".join(f", {kind}: {count:,}" for kind, count in counts.items())
    outcome = "Passed" if verdict else "Failed" if verdict.failures else "Not checked"
    return f"{outcome}. {verdict.title}{tally}."


def measurement(change: Change) -> list[str]:
    return [name for name in (change.row.study, change.row.variant, change.row.metric) if name]


def where(change: Change, others: int) -> str:
    if change.kind == "error":
        return counted(others + 1, "point")
    point = change.point or (f"every size of {change.along}" if change.along else "its one point")
    noun = "other" if change.kind == "missing" else "smaller one"
    return point + (f"; {counted(others, noun)} not shown" if others else "")


def part(change: Change, amount: float) -> str:
    sign = "" if change.kind == "over budget" and not change.along else "+" if amount > 0 else "−"
    return sign + show(abs(amount), change.row.unit)


def cause_part(change: Change, name: str, amount: float) -> str:
    return ("at least " if name in change.at_least else "") + part(change, amount)


def run_by(verdict: Judgement, change: Change, cause: str) -> str:
    """The lines whose part moved. Where a file does not split it by line, all that ran it."""
    if moved := change.callers.get(cause):
        if len(moved) == 1:
            return moved[0][0]
        return ", ".join(f"{caller} ({part(change, amount)})" for caller, amount in moved)
    if lines := list(change.row.callers.get(cause, ())):
        return ("one or more of " if len(lines) > 1 else "") + some(lines, _MOST_CALLERS)
    first = verdict.callers.get(change.row.series, {}).get(cause, "")
    return f"{first}, and perhaps others" if first and change.row.study == RECORDED else first


def verdict_text(verdict: Judgement) -> str:
    lines = [headline(verdict)]
    for change, others in grouped([each for each in verdict.changes if each.kind != "added"]):
        fails = change.kind in FAILING
        lines += [""] if fails or change.causes else []
        lines.append(f"{change.kind.upper()}  {' '.join(measurement(change))}: {change.text}")
        lines.append(f"  at {where(change, others)}")
        for name, amount in change.causes:
            lines.append(f"  cause: {cause_part(change, name, amount)}  {name}")
            if caller := run_by(verdict, change, name):
                lines.append(f"    run by {caller}")
        lines += [f"  flagged: {change.flag}"] if change.flag else []
        lines += [f"  reproduce: {change.reproduce}"] if fails and change.reproduce else []
    lines += ["", *verdict.remarks] if verdict.remarks else []
    return "\n".join(map(printable, lines))
