"""A chart that stands alone: one metric, with its title and its caption."""

import textwrap
from collections.abc import Sequence
from typing import TypeVar

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.errors import InputError, unknown
from workbench.results import environment
from workbench.results.display import headlines
from workbench.results.display.looks import looks_of
from workbench.results.display.marks import draw_marks, lines_along, panel_height
from workbench.results.display.theme import MUTED, themed
from workbench.results.display.trust import trust
from workbench.results.document import Document
from workbench.results.row import Row, describe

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
    figure.set_size_inches(7.6, panel_height(results.rows, along or _first_varying(results)) + 1.1)
    figure.set_layout_engine("constrained")
    with themed():
        figure.supxlabel(
            textwrap.fill(caption(results), 125), x=0.01, ha="left", size=7.5, color=MUTED
        )
        return figure.add_subplot()


def varying(results: Document) -> list[str]:
    return [name for name in results.parameters() if len(results.distinct(name)) > 1]


def _first_varying(results: Document) -> str:
    return next(iter(varying(results)), "")


def caption(results: Document) -> str:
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
    return ". ".join(filter(None, parts)) + "."


def draw(ax: Axes, rows: Sequence[Row], along: str) -> None:
    """With its title. `rows` share one metric. Call this inside `themed()`."""
    title = draw_marks(ax, rows, along, looks_of(rows))
    characters = int(ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi * 10.5)
    ax.set_title(textwrap.fill(title, characters), pad=17)
    ax.annotate(
        trust(rows[0]), (0, 1), (0, 5), "axes fraction", "offset points", size=8, color=MUTED
    )
