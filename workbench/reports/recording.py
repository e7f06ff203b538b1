"""The page on a recorded program: its findings, what grows, and its costliest statements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from workbench.base.text import show, some
from workbench.display.blocks import Block, Bullets, Failure, Footnote, Heading, Paragraph, Table
from workbench.display.charts import Chart, Charts, can_draw
from workbench.display.displayed import Displayed
from workbench.display.text import Name, Text
from workbench.results.environment import environment_table
from workbench.results.growth import growths
from workbench.results.headlines import footnote, sentence
from workbench.results.presentation import label_of, looks_of
from workbench.results.row import RECORDED, TESTS, Row, describe
from workbench.results.summary import pivot, still_growing
from workbench.results.table import Results
from workbench.results.waste import waste_blocks

_LEADING = ["vm_steps", "statements", "rows_read"]
_MOST_UNFOLDED, _MOST_CALLERS = 10, 3


def _charts(rows: Sequence[Row], along: str) -> list[Chart]:
    from workbench.reports.exhibits import chart

    drawn = ([row for row in rows if row.metric == metric] for metric in _LEADING)
    return [chart(own, along, looks_of(own), {}) for own in drawn if own]


@dataclass(frozen=True, repr=False)
class Recorded(Displayed):
    page_title = "What a program's SQL costs"

    results: Results

    def blocks(self) -> Iterator[Block]:
        results, rows = self.results, self.results.where(study=RECORDED).rows
        command = results.environment.get("command")
        yield Paragraph(("Recorded from ", Name(command)) if command else "")
        yield Failure(*(note.text for note in results.notes if note.kind == "failure"))
        yield Heading("Findings")
        if not results.findings:
            yield Paragraph("These results name no waste. They cover only what the program ran.")
        yield from waste_blocks(results.findings, results.transactions)
        if series := growths(rows):
            yield Heading("How it grows")
            yield Bullets(still_growing(rows))
            yield Charts(_charts(rows, series[0].along) if can_draw() else [], "")
        yield Heading("The numbers")
        yield self._totals(rows)
        yield from self._parts(rows, _LEADING, "statement")
        yield from self._parts(rows, ["calls"], "function")
        of_tests = results.where(study=TESTS, metric=[*_LEADING]).rows
        if tests := [row for row in of_tests if "phase" not in row.params]:
            steps = {row.point: row.value or 0 for row in tests if row.metric == _LEADING[0]}
            table = pivot(sorted(tests, key=lambda row: -steps.get(row.point, 0)))
            yield replace(table, title="Each test, without its set-up", folded_after=_MOST_UNFOLDED)
        yield Footnote(*(note.text for note in results.notes if note.kind != "failure"))
        yield Heading("Environment")
        yield environment_table(results.environment)

    def _totals(self, rows: Sequence[Row]) -> Table:
        points = list(dict.fromkeys(describe(row.params) for row in rows))
        cells: dict[str, dict[str, str]] = {}
        for row in rows:
            cells.setdefault(sentence(label_of(row)), {})[describe(row.params)] = row.shown
        lines = [[name, *(own.get(point, "") for point in points)] for name, own in cells.items()]
        header = ["", *(point or "In all" for point in points)]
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
            title=f"Each {noun}, costliest first{at}",
            folded_after=_MOST_UNFOLDED,
        )
