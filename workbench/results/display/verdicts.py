"""A gate's verdict for a terminal. One fault shows at many points, so only its worst is told."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from workbench.results.change import FAILING, Change, Judgement
from workbench.results.metrics import show
from workbench.text import counted, printable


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
    return point + (f"; {counted(others, 'smaller one')} not shown" if others else "")


def part(change: Change, amount: float) -> str:
    sign = "" if change.kind == "over budget" and not change.along else "+" if amount > 0 else "−"
    return sign + show(abs(amount), change.row.unit)


def verdict_text(verdict: Judgement) -> str:
    lines = [headline(verdict)]
    for change, others in grouped([each for each in verdict.changes if each.kind != "added"]):
        fails = change.kind in FAILING
        lines += [""] * fails
        lines.append(f"{change.kind.upper()}  {' '.join(measurement(change))}: {change.text}")
        lines.append(f"  at {where(change, others)}")
        for name, amount in change.causes if fails else ():
            lines.append(f"  cause: {part(change, amount)}  {name}")
            if caller := verdict.callers.get(change.row.series, {}).get(name):
                lines.append(f"    run by {caller}")
        lines += [f"  flagged: {change.flag}"] if change.flag else []
        lines += [f"  reproduce: {change.reproduce}"] if fails and change.reproduce else []
    lines += ["", *verdict.remarks] if verdict.remarks else []
    return "\n".join(map(printable, lines))
