"""One metric on one pair of axes: lines along a size, or bars along anything else."""

import textwrap
from collections.abc import Sequence
from typing import TypeVar

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.errors import InputError, unknown
from workbench.results import environment
from workbench.results.display import headlines
from workbench.results.display.bars import bar_groups, draw_bars
from workbench.results.display.lines import draw_lines
from workbench.results.display.theme import MUTED, themed
from workbench.results.display.trust import trust
from workbench.results.document import Document
from workbench.results.growth import Growth, growths
from workbench.results.row import Row, describe, is_size

_MOST_LINES = 16

D = TypeVar("D", bound=Document)


def plot(results: Document, metric: str, along: str | None = None, ax: Axes | None = None) -> Axes:
    if metric not in results.distinct("metric"):
        raise unknown("metric", metric, results.distinct("metric"))
    results = results.where(metric=metric)
    if along is None:
        along = _first_varying(results := legible(results))
    elif along not in results.parameters():
        raise unknown("parameter", along, results.parameters())
    if len(results.distinct("study")) > 1:
        raise InputError(f"several studies have {metric}; choose one with .where(study=...)")
    if ax is None:
        from matplotlib import pyplot

        # Outside the theme, whose exit would undo Jupyter's switch to showing figures inline.
        ax = captioned_axes(pyplot.figure(), results, along)
    with themed():
        draw(ax, results.rows, along)
    return ax


def legible(results: D) -> D:
    """Of more lines than could be told apart, only the largest size is kept."""
    along = _first_varying(results)
    if len(series := lines_along(results.rows, along)) <= _MOST_LINES:
        return results
    return results.where(**{along: max(each.sizes[-1] for each in series)})


def captioned_axes(figure: Figure, results: Document, along: str | None = None) -> Axes:
    figure.set_size_inches(7.6, panel_height(results.rows, along or _first_varying(results)) + 0.4)
    figure.set_layout_engine("constrained")
    with themed():
        figure.supxlabel(caption(results, 125), x=0.01, ha="left", size=7.5, color=MUTED)
        return figure.add_subplot()


def varying(results: Document) -> list[str]:
    return [name for name in results.parameters() if len(results.distinct(name)) > 1]


def _first_varying(results: Document) -> str:
    return next(iter(varying(results)), "")


def caption(results: Document, width: int) -> str:
    """Enough for a chart to be understood after it is pasted somewhere else."""
    held = {
        name: headlines.short(values[0])
        for name in results.parameters()
        if len(values := results.distinct(name)) == 1
    }
    source = results.environment.get("source")
    usual = " on a synthetic workload" if results.rows[0].subject else ""
    workload = f" on {headlines.short(source)}" if source else usual
    parts = [results.rows[0].study + workload, describe(held)]
    variants = map(str, results.distinct("variant"))
    captions = (environment.caption(results.environment_of(name)) for name in variants)
    parts.append("; ".join(dict.fromkeys(captions)))
    return textwrap.fill(". ".join(filter(None, parts)) + ".", width)


def lines_along(rows: Sequence[Row], along: str) -> list[Growth]:
    return growths(rows, along) if all(is_size(row.params.get(along)) for row in rows) else []


def panel_height(rows: Sequence[Row], along: str) -> float:
    if lines_along(rows, along):
        return 3.5
    bars = sum(map(len, bar_groups(rows, along)[0].values()))
    return max(2.4, 1.6 + 0.17 * bars)


def draw(ax: Axes, rows: Sequence[Row], along: str) -> None:
    """`rows` share one metric. Call this inside `themed()`."""
    measured = [row for row in rows if row.value is not None]
    ceilings = {row.ceiling for row in rows}
    ceiling = ceilings.pop() if len(ceilings) == 1 else None
    name = rows[0].label() + (" per operation" if rows[0].metric == "elapsed_ns" else "")
    if not measured:
        title = f"{headlines.sentence(rows[0].label())}: not measured on this platform"
        ax.set_axis_off()
    elif series := lines_along(measured, along):
        title = headlines.growth_headline(series)
        draw_lines(ax, series, name, ceiling)
    else:
        title = headlines.bars_headline(measured, along)
        draw_bars(ax, measured, along, name, ceiling)
    characters = int(ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi * 10.5)
    ax.set_title(textwrap.fill(title, characters), pad=17)
    ax.annotate(
        trust(rows[0]),
        (0, 1),
        (0, 5),
        "axes fraction",
        "offset points",
        size=8,
        color=MUTED,
    )
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
