"""What a gate returns: true if it passes, and shown in a terminal or a pull request."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from workbench.base.text import counted, printable, show, some
from workbench.display.text import markdown_code, markdown_prose, markdown_table
from workbench.results.change import FAILING, RECORDED, Change, Judgement
from workbench.results.presentation import presentation_of

# A gate's verdict for a terminal. One fault shows at many points, so only its worst is told.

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


def _run_by(verdict: Judgement, change: Change, cause: str) -> str:
    """The lines whose part moved. Where a file does not split it by line, all that ran it."""
    if moved := change.callers.get(cause):
        if len(moved) == 1:
            return moved[0][0]
        return ", ".join(f"{caller} ({part(change, amount)})" for caller, amount in moved)
    if lines := list(change.row.callers.get(cause, ())):
        return ("one or more of " if len(lines) > 1 else "") + some(lines, _MOST_CALLERS)
    first = verdict.callers.get(change.row.series, {}).get(cause, "")
    return f"{first}, and perhaps others" if first and change.row.study == RECORDED else first


def _verdict_text(verdict: Judgement) -> str:
    lines = [headline(verdict)]
    for change, others in grouped([each for each in verdict.changes if each.kind != "added"]):
        fails = change.kind in FAILING
        lines += [""] if fails or change.causes else []
        lines.append(f"{change.kind.upper()}  {' '.join(measurement(change))}: {change.text}")
        lines.append(f"  at {where(change, others)}")
        for name, amount in change.causes:
            lines.append(f"  cause: {cause_part(change, name, amount)}  {name}")
            if caller := _run_by(verdict, change, name):
                lines.append(f"    run by {caller}")
        lines += [f"  flagged: {change.flag}"] if change.flag else []
        lines += [f"  reproduce: {change.reproduce}"] if fails and change.reproduce else []
    lines += ["", *verdict.remarks] if verdict.remarks else []
    return "\n".join(map(printable, lines))


# A verdict as a pull-request comment.

MARKER = "<!-- workbench-comparison -->"  # by which a workflow finds its earlier comment
_LONGEST_COMMENT, _MOST_ROWS = 60_000, 25


def _verdict_markdown(verdict: Judgement) -> str:
    subjects = dict.fromkeys(row.subject for _, row in verdict.pairs)
    sections = (
        block
        for subject in subjects
        for block in presentation_of(subject).comment_sections(verdict)
    )
    blocks = [MARKER, *sections, "## Workbench"]
    blocks.append(f"{'✅' if verdict else '❌' if verdict.failures else '⚠️'} {headline(verdict)}")
    if groups := grouped([each for each in verdict.changes if each.kind != "added"]):
        rows = [_change_row(verdict, *group) for group in groups[:_MOST_ROWS]]
        blocks.append(markdown_table(["", "Measurement", "At", "Change", "Cause"], rows))
        blocks += (
            [f"{len(groups) - _MOST_ROWS:,} more are left out."] if len(groups) > _MOST_ROWS else []
        )
    commands = dict.fromkeys(change.reproduce for change, _ in groups if change.kind in FAILING)
    blocks += [
        f"Reproduce: {markdown_code(command)}" for command in list(filter(None, commands))[:3]
    ]
    blocks += [f"> {markdown_prose(remark)}" for remark in verdict.remarks[:_MOST_ROWS]]
    blocks += [
        " · ".join(f"{name}: {markdown_code(each)}" for name, each in verdict.revisions.items())
    ]
    while len("\n\n".join(blocks)) > _LONGEST_COMMENT:
        blocks.remove(max(blocks, key=len))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _change_row(verdict: Judgement, change: Change, others: int) -> list[str]:
    causes = []
    for name, amount in change.causes:
        caller = _run_by(verdict, change, name)
        causes.append(f"{cause_part(change, name, amount)} {markdown_code(name)}")
        causes += [f"run by {markdown_code(caller)}"] if caller else []
    return [
        ("❌" if change.kind in FAILING else "") + f" {change.kind}",
        " ".join(map(markdown_code, measurement(change))),
        markdown_code(where(change, others)),
        markdown_prose(change.text) + (f" ⚠️ {markdown_prose(change.flag)}" if change.flag else ""),
        "<br>".join(causes),
    ]


# What a gate returns: true if it passes, and able to show itself.


class Verdict(Judgement):
    def __repr__(self) -> str:
        return _verdict_text(self)

    def to_markdown(self) -> str:
        return _verdict_markdown(self)
