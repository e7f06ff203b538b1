"""A study's view as a part of the report: its finding, its charts and its numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.display.looks import Look
from workbench.display.theme import svg, themed
from workbench.experiment.study import View
from workbench.reports import sentences
from workbench.results.charts import caption, draw_marks, lines_along, panel_height
from workbench.results.pivot import Pivot, pivot
from workbench.results.presentation import Design, designs_in, trust
from workbench.results.row import Row, is_size
from workbench.results.table import Results

# Charts for a page. Each is as narrow as a phone, and its title is text that the page wraps.

_INCHES_WIDE, _CHARACTER_INCHES = 4.4, 0.082


class Picture(NamedTuple):
    title: str
    svg: Markup
    note: str = ""


def picture(draw: Callable[[Axes], str], inches_high: float, note: str = "") -> Picture:
    with themed():
        figure = Figure(figsize=(_INCHES_WIDE, inches_high))
        title = draw(ax := figure.add_axes((0, 0, 1, 1)))
        _make_room_for_labels(ax, inches_high)
    return Picture(title, svg(figure), note)


def _make_room_for_labels(ax: Axes, inches_high: float) -> None:
    """By counting characters. Matplotlib's own layout would take most of a report's drawing."""
    low, high = sorted(ax.get_ylim())
    ticks = [each for each in ax.get_yticklabels() if low <= each.get_position()[1] <= high]
    line_ends = [each for each in ax.texts if each.get_transform() is ax.transAxes]
    left, right = (
        _CHARACTER_INCHES * max((len(each.get_text()) for each in texts), default=0)
        for texts in (ticks, line_ends)
    )
    left += 0.35 if ax.get_ylabel() else 0.1
    right, bottom, top = max(right + 0.1, 0.3), 0.5, 0.35 if ax.get_legend() else 0.1
    width, height = 1 - (left + right) / _INCHES_WIDE, 1 - (bottom + top) / inches_high
    ax.set_position((left / _INCHES_WIDE, bottom / inches_high, width, height))


# A study's view as a part of the report.

_DASHES = "Dashed lines are fitted curves."


@dataclass(frozen=True)
class Exhibit:
    finding: str
    about: str
    pictures: list[Picture]
    caption: str
    reasons: list[sentences.Reason]
    table: Pivot
    designs: list[tuple[str, Design]]  # by variant


def exhibit(results: Results, view: View, looks: Mapping[str, Look]) -> Exhibit | None:
    """`results` are one study's. None if they hold nothing for this view."""
    at_hand = held(results, view)
    shown = at_hand.where(metric=list(view.metrics))
    first = [row for row in shown.rows if row.metric == view.metrics[0] and row.value is not None]
    if not first:
        return None
    series = lines_along(first, view.along)
    panels = (shown.where(metric=metric).rows for metric in view.metrics)
    is_fitted = any(each.fit.curve for each in series)
    return Exhibit(
        sentences.finding(at_hand.rows, view),
        view.about,
        [chart(rows, view.along, looks, {}) for rows in panels if rows],
        f"{caption(shown)} {_DASHES}" if is_fitted else caption(shown),
        [
            *(
                sentences.growth_reasons(series)
                if series
                else sentences.size_reasons(first, view.along)
            )
        ],
        pivot(shown),
        designs_in(shown.rows),
    )


def chart(
    rows: Sequence[Row], along: str, looks: Mapping[str, Look], names: Mapping[str, str]
) -> Picture:
    draw = partial(draw_marks, rows=rows, along=along, looks=looks, names=names)
    return picture(draw, panel_height(rows, along), trust(rows[0]))


def held(results: Results, view: View) -> Results:
    """With one value of each parameter that the view does not vary."""
    for name in results.settable.get(results.rows[0].study, ()):
        if name != view.along and (values := results.distinct(name)):
            wanted = view.hold.get(name, values[0])
            if wanted is not None:
                stands_in = wanted not in values and is_size(wanted)
                results = results.where(**{name: values[-1] if stands_in else wanted})
    return results
