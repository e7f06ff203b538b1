"""Metrics by revision, with a mark wherever one stepped."""

import math
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.errors import InputError
from workbench.reports.figures import svg
from workbench.reports.headlines import listed, sentence, short
from workbench.reports.html import render
from workbench.reports.theme import INK, format_axis, look_of, themed
from workbench.results.history import History
from workbench.results.metrics import label
from workbench.results.row import Row, Setting, describe

_MOST_TICKS = 24


def plot_history(
    history: History, metric: str, wanted: Mapping[str, Setting], ax: Axes | None
) -> Axes:
    rows = [row for run in history.runs for row in run.where(metric=metric, **wanted).rows]
    if len({row.study for row in rows if row.value is not None}) != 1:
        raise InputError(f"expected one study with {metric}; choose it with study=...")
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(8, 3.6), layout="constrained")
    with themed():
        _draw(ax, history, rows)
    return ax


def history_html(history: History) -> str:
    by_metric: dict[tuple[str, str], list[Row]] = {}
    for row in (row for run in history.runs for row in run.rows if row.value is not None):
        by_metric.setdefault((row.study, row.metric), []).append(row)
    panels = []
    for (study, metric), rows in by_metric.items():
        with themed():
            figure = Figure(figsize=(10, 3.2), layout="constrained")
            _draw(figure.add_subplot(), history, rows)
        steps = {
            (history.revisions[index], change.row.variant): change
            for index, change in reversed(history.steps)
            if (change.row.study, change.row.metric) == (study, metric)
        }
        panels.append((list(steps.items())[::-1], svg(figure)))
    panels.sort(key=lambda panel: not panel[0])
    return render("history.html", history=history, panels=panels)


def _draw(ax: Axes, history: History, rows: Sequence[Row]) -> None:
    """One line for each variant: at the point that stepped most, or else at its costliest."""
    weights: dict[object, float] = {}
    for _, change in history.steps:
        weights[change.row.key] = max(change.weight, weights.get(change.row.key, 0))
    ranked = sorted(rows, key=lambda row: (weights.get(row.key, 0), row.value or 0))
    shown, stepped = {row.variant: row for row in ranked}, set()
    for variant, chosen in shown.items():
        found = ({row.key: row.value for row in run.rows}.get(chosen.key) for run in history.runs)
        values, look = [math.nan if each is None else each for each in found], look_of(variant)
        name = f"{short(variant)}\n{short(describe(chosen.params), 60)}"
        ax.plot(
            values, marker=look.marker, color=look.color, drawstyle="steps-post", label=f" {name}"
        )
        for index in (index for index, change in history.steps if change.row.key == chosen.key):
            stepped.add(index)
            ax.plot(index, values[index], "o", ms=14, mfc="none", color=INK, clip_on=False)
    revisions = list(map(short, history.revisions))
    finding = (
        f"stepped at {listed([revisions[i] for i in sorted(stepped)][:4])}" if stepped else "steady"
    )
    ax.set_title(f"{sentence(short(label(rows[0].metric)))} of {short(rows[0].study)}: {finding}")
    ticks = sorted({*range(0, len(revisions), -(-len(revisions) // _MOST_TICKS)), *stepped})
    ax.set_xticks(ticks, [revisions[i] for i in ticks], rotation=35, ha="right", parse_math=False)
    ax.set(
        ylim=(0, ax.dataLim.ymax * 1.15 or 1),
        xlabel="revision",
        ylabel=short(label(rows[0].metric)),
    )
    format_axis(ax.yaxis, rows[0].unit)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
