"""The results of `record`, which also show the statements of its largest run."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from workbench.probes.sqlite.counts_file import Counts
from workbench.probes.sqlite.sink import METRICS, StatementTotals
from workbench.probes.tables import statements_frame
from workbench.results.display.headlines import short
from workbench.results.display.pivot import Pivot
from workbench.results.display.terminal import table_text
from workbench.results.table import Results
from workbench.sqlite.fingerprint import abbreviate
from workbench.templating import render
from workbench.text import printable

if TYPE_CHECKING:
    import pandas as pd

_MOST_STATEMENTS, _LONGEST_STATEMENT = 10, 70


@dataclass(frozen=True, repr=False, eq=False)
class Recorded(Results):
    counts: Counts = field(default_factory=Counts)
    point: str = ""  # that they are of
    was_interrupted: bool = False

    def by_statement(self) -> "pd.DataFrame":
        """Every statement of the largest run, costliest first, with its plan and its caller."""
        return statements_frame(self._ranked(), set(METRICS) - self.counts.unseen.keys())

    def __eq__(self, other: object) -> bool:
        """It equals the results that its file gives back."""
        return isinstance(other, Results) and self.to_json() == other.to_json()

    def __repr__(self) -> str:
        table = self._costliest(_LONGEST_STATEMENT)
        body = table_text([*table.labels, *table.metrics], table.lines, len(table.labels))
        return f"{printable(table.title)}\n{body}\n\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        table = render("results.html", tables=[self._costliest(1000)], conclusions=[])
        return table + super()._repr_html_()

    def _ranked(self) -> list[StatementTotals]:
        """Some work takes steps and some takes pages, so each counts by its larger share."""
        totals, counters = self.counts.totals, ("vm_steps", "pages_touched")
        whole = {name: sum(getattr(each, name) for each in totals) or 1 for name in counters}
        return sorted(
            totals, key=lambda t: (-max(getattr(t, n) / whole[n] for n in counters), -t.statements)
        )

    def _costliest(self, width: int) -> Pivot:
        def cell(each: StatementTotals, metric: str) -> str:
            value = getattr(each, metric)
            return "missing" if metric in self.counts.unseen and not value else f"{value:,}"

        ranked = self._ranked()
        lines = [
            [
                *(short(abbreviate(each.statement.fingerprint), width), each.statement.caller),
                *(cell(each, metric) for metric in METRICS if metric != "bytes_read"),
            ]
            for each in ranked[:_MOST_STATEMENTS]
        ]
        title = f"The {len(lines)} costliest of {len(ranked):,} statements"
        title = title if len(lines) < len(ranked) else "Statements, costliest first"
        metrics = ["calls", "rows", "VM steps", "pages"]
        at = f", at {self.point}" if self.point else ""
        return Pivot(title + at, ["statement", "caller"], metrics, lines, "")
