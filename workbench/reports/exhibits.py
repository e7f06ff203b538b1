"""A study's view as a part of the report: its finding, its charts and its numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from workbench.display.blocks import Bullets, Table
from workbench.display.charts import Chart
from workbench.display.looks import Look
from workbench.experiment.study import View
from workbench.reports import sentences
from workbench.results.charts import caption, curve_of, draw_marks, lines_along, panel_height
from workbench.results.presentation import Design, designs_in, trust
from workbench.results.row import Row, is_size
from workbench.results.summary import pivot
from workbench.results.table import Results


@dataclass(frozen=True)
class Exhibit:
    finding: str
    about: str
    charts: list[Chart]
    caption: str
    reasons: Bullets
    table: Table
    designs: list[tuple[str, Design]]  # by variant


def exhibit(results: Results, view: View, looks: Mapping[str, Look]) -> Exhibit | None:
    """`results` are one study's. None if they hold nothing for this view."""
    at_hand = for_view(results, view)
    shown = at_hand.where(metric=list(view.metrics))
    measured = {row.metric for row in shown.rows if row.value is not None}
    if not (view := replace(view, metrics=[m for m in view.metrics if m in measured])).metrics:
        return None
    first = [row for row in shown.rows if row.metric == view.metrics[0] and row.value is not None]
    series = lines_along(first, view.along)
    panels = (shown.where(metric=metric).rows for metric in view.metrics)
    reasons = (
        sentences.growth_reasons(series) if series else sentences.size_reasons(first, view.along)
    )
    return Exhibit(
        sentences.finding(at_hand.rows, view),
        view.about,
        [chart(rows, view.along, looks, {}) for rows in panels if rows],
        caption(shown.rows, shown.environment),
        Bullets(list(reasons)),
        pivot(shown.rows),
        designs_in(shown.rows),
    )


def chart(
    rows: Sequence[Row], along: str, looks: Mapping[str, Look], names: Mapping[str, str]
) -> Chart:
    draw = partial(draw_marks, rows=rows, along=along, looks=looks, names=names)
    is_fitted = any(map(curve_of, lines_along(rows, along)))
    note = trust(rows[0]) + (" Dashes mark a fit." if is_fitted else "")
    return Chart(draw, panel_height(rows, along), note)


def for_view(results: Results, view: View) -> Results:
    """With one value of each parameter that the view does not vary."""
    for name in dict.fromkeys([*results.settable.get(results.rows[0].study, ()), *view.hold]):
        if name != view.along and (values := results.distinct(name)):
            wanted = view.hold.get(name, values[0])
            if wanted is not None:
                stands_in = wanted not in values and is_size(wanted)
                results = results.where(**{name: values[-1] if stands_in else wanted})
    return results
