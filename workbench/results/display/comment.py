"""A verdict as a pull-request comment."""

from collections.abc import Callable, Iterable

from workbench.plugins import Hook
from workbench.results.change import FAILING, Change, Judgement
from workbench.results.display.markdown import code, prose, table
from workbench.results.display.verdicts import (
    cause_part,
    grouped,
    headline,
    measurement,
    run_by,
    where,
)

MARKER = "<!-- workbench-comparison -->"  # by which a workflow finds its earlier comment
_LONGEST_COMMENT, _MOST_ROWS = 60_000, 25
_SECTIONS = Hook[Callable[[Judgement], Iterable[str]]]("comment_sections", lambda _: ())


def verdict_markdown(verdict: Judgement) -> str:
    subjects = dict.fromkeys(row.subject for _, row in verdict.pairs)
    sections = (block for subject in subjects for block in _SECTIONS.of(subject)(verdict))
    blocks = [MARKER, *sections, "## Workbench"]
    blocks.append(f"{'✅' if verdict else '❌' if verdict.failures else '⚠️'} {headline(verdict)}")
    if groups := grouped([each for each in verdict.changes if each.kind != "added"]):
        rows = [_change_row(verdict, *group) for group in groups[:_MOST_ROWS]]
        blocks.append(table(["", "Measurement", "At", "Change", "Cause"], rows))
        blocks += (
            [f"{len(groups) - _MOST_ROWS:,} more are left out."] if len(groups) > _MOST_ROWS else []
        )
    commands = dict.fromkeys(change.reproduce for change, _ in groups if change.kind in FAILING)
    blocks += [f"Reproduce: {code(command)}" for command in list(filter(None, commands))[:3]]
    blocks += [f"> {prose(remark)}" for remark in verdict.remarks[:_MOST_ROWS]]
    blocks += [" · ".join(f"{name}: {code(each)}" for name, each in verdict.revisions.items())]
    while len("\n\n".join(blocks)) > _LONGEST_COMMENT:
        blocks.remove(max(blocks, key=len))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _change_row(verdict: Judgement, change: Change, others: int) -> list[str]:
    causes = []
    for name, amount in change.causes:
        caller = run_by(verdict, change, name)
        causes.append(f"{cause_part(change, name, amount)} {code(name)}")
        causes += [f"run by {code(caller)}"] if caller else []
    return [
        ("❌" if change.kind in FAILING else "") + f" {change.kind}",
        " ".join(map(code, measurement(change))),
        code(where(change, others)),
        prose(change.text) + (f" ⚠️ {prose(change.flag)}" if change.flag else ""),
        "<br>".join(causes),
    ]
