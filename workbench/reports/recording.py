"""The page on a recorded program: its findings, what grows, and its costliest statements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from workbench.base.text import show, some
from workbench.display.blocks import (
    Block,
    Failure,
    Footnote,
    Heading,
    Paragraph,
    Table,
    first_few,
)
from workbench.display.charts import Charts, can_draw
from workbench.display.displayed import Displayed
from workbench.display.text import Name, Strong, Text
from workbench.results.environment import environment_table
from workbench.results.growth import Growth, growths
from workbench.results.headlines import footnote, listed, sentence
from workbench.results.presentation import label_of, looks_of
from workbench.results.row import RECORDED, TESTS, Row, describe
from workbench.results.summary import growth_line, outruns_its_size, pivot, rising
from workbench.results.table import Results
from workbench.results.waste import waste_blocks

_LEADING = ["vm_steps", "statements", "rows_read"]
_MOST_UNFOLDED, _MOST_CALLERS, _MOST_CHARTS = 10, 3, 3
_NO_GROWTH = "No count grows linearly or faster at these sizes."
_TERMS = (
    "A VM step is one instruction of SQLite's virtual machine, and so a unit of its work. "
    "The WAL is the write-ahead log, to which a commit appends each page that it changed."
)


def _growth(rows: Sequence[Row], growing: Sequence[Growth]) -> Iterator[Block]:
    if not (series := growths(rows)):
        return
    # A peak's cause is not that of the rise between the ends.
    peaks = [each for each in series if each.peak and each not in growing]
    peaks.sort(key=lambda each: -max(each.values) / (each.values[0] or 1))
    lines = [*map(growth_line, growing), *(growth_line(each)[:1] for each in peaks)]
    yield Heading("How it grows")
    if not lines:
        is_enough = any(len(each.rows) > 2 for each in series)
        yield Paragraph(_NO_GROWTH if is_enough else "It takes three sizes to tell.")
    yield from first_few(lines, _MOST_UNFOLDED)
    if can_draw():
        from workbench.reports.exhibits import chart

        usual = (each for metric in _LEADING for each in series if each.rows[0].metric == metric)
        worst = dict.fromkeys((e.rows[0].metric, e.along) for e in (*growing, *peaks, *usual))
        drawn = (([row for row in rows if row.metric == m], along) for m, along in worst)
        charts = [chart(own, along, looks_of(own), {}) for own, along in drawn]
        yield Charts(charts[:_MOST_CHARTS], "")


def _without_findings(growing: Sequence[Growth]) -> Paragraph:
    steep = dict.fromkeys(each.rows[0].metric for each in growing if outruns_its_size(each))
    if not steep:
        return Paragraph("These results name no waste. They cover only what the program ran.")
    grow = "grow" if len(steep) > 1 else "grows"
    warning = Strong(f"{listed(list(steep))} {grow} faster than the size.")
    return Paragraph((warning, " No known kind of waste explains it: see “How it grows”."))


@dataclass(frozen=True, repr=False)
class Recorded(Displayed):
    page_title = "What a program's SQL costs"

    results: Results

    def blocks(self) -> Iterator[Block]:
        measured = self.results.without_failed()
        whole, kept = measured.where(study=RECORDED).rows, {row.key for row in measured.rows}
        # An earlier release did not mark the rows of a failed point.
        marked = (r if r.key in kept else replace(r, partial=True) for r in self.results.rows)
        results = replace(self.results, rows=tuple(marked))
        rows, growing = results.where(study=RECORDED).rows, rising(whole)
        command = results.environment.get("command")
        yield Paragraph(("Recorded from ", Name(command)) if command else "")
        yield Failure(*(note.text for note in results.notes if note.kind == "failure"))
        yield Footnote(_TERMS)
        yield Heading("Findings")
        if not results.findings:
            yield _without_findings(growing)
        yield from waste_blocks(results.findings, results.transactions)
        yield from _growth(whole, growing)
        yield Heading("The numbers")
        yield self._totals(rows, whole)
        yield from self._parts(whole or rows, _LEADING, "statement")
        yield from self._parts(whole or rows, ["calls"], "function")
        of_tests = results.where(study=TESTS, metric=[*_LEADING]).rows
        if tests := [row for row in of_tests if "phase" not in row.params]:
            steps = {row.point: row.value or 0 for row in tests if row.metric == _LEADING[0]}
            table = pivot(sorted(tests, key=lambda row: -steps.get(row.point, 0)))
            yield replace(table, title="Each test, without its set-up", folded_after=_MOST_UNFOLDED)
        yield Footnote(*(note.text for note in results.notes if note.kind != "failure"))
        yield Heading("Environment")
        yield environment_table(results.environment)

    def _totals(self, rows: Sequence[Row], whole: Sequence[Row]) -> Table:
        points = list(dict.fromkeys(describe(row.params) for row in rows))
        cells: dict[str, dict[str, str]] = {}
        for row in rows:
            cells.setdefault(sentence(label_of(row)), {})[describe(row.params)] = row.shown
        lines = [[name, *(own.get(point, "") for point in points)] for name, own in cells.items()]
        finished = {describe(row.params) for row in whole}
        header = ["", *((p or "In all") + ("" if p in finished else " (partial)") for p in points)]
        return Table(header, lines, numbers=range(1, len(header)), note=footnote(rows))

    def _parts(self, rows: Sequence[Row], metrics: Sequence[str], noun: str) -> Iterator[Table]:
        """At the costliest point, by the first of those metrics that has causes."""
        split = {
            m: own for m in metrics if (own := [r for r in rows if r.metric == m and r.causes])
        }
        if not split:
            return
        lead = max(next(iter(split.values())), key=lambda row: row.value or 0)
        beside = [row for own in split.values() for row in own if row.point == lead.point]
        first_callers = self.results.callers.get(lead.series, {})
        lines: list[list[Text]] = []
        for name in sorted(lead.causes, key=lambda name: -lead.causes[name]):
            callers = lead.callers.get(name, {})
            by = some(sorted(callers, key=lambda each: -callers[each]), _MOST_CALLERS)
            # A cause that a row does not name is zero only if the named ones add up.
            parts = (r.causes.get(name, None if r.most_unnamed else 0) for r in beside)
            lines.append([Name(name), *map(show, parts), by or first_callers.get(name, "")])
        at = f", at {describe(lead.params)}" if lead.params else ""
        yield Table(
            [noun, *map(label_of, beside), "run by" if any(e[-1] for e in lines) else ""],
            lines,
            numbers=range(1, len(beside) + 1),
            title=f"Each {noun}, costliest first{at}" + (" (partial)" if lead.partial else ""),
            folded_after=_MOST_UNFOLDED,
        )
