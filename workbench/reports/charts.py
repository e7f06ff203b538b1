"""One metric on one pair of axes: lines along a size, or bars along anything else."""

import textwrap
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from workbench.errors import InputError, unknown
from workbench.reports import headlines
from workbench.reports.theme import MUTED, look_of, themed
from workbench.results import environment
from workbench.results.fit import UNCLEAR
from workbench.results.growth import Growth, growths
from workbench.results.metrics import CARRIES_OVER, kind_of, label, show, unit_of
from workbench.results.row import Row, describe, is_size
from workbench.results.table import Results

_GEOMETRIC = 20  # a range this wide gets a log axis
_LABEL_GAP = 0.062  # of the axes' height


def plot(results: Results, metric: str, along: str | None = None, ax: Axes | None = None) -> Axes:
    if metric not in results.distinct("metric"):
        raise unknown("metric", metric, results.distinct("metric"))
    results = results.where(metric=metric)
    varying = [name for name in results.parameters() if len(results.distinct(name)) > 1]
    if along is None:
        along = next(iter(varying), "")
    elif along not in results.parameters():
        raise unknown("parameter", along, results.parameters())
    if len(results.distinct("study")) > 1:
        raise InputError(f"several studies have {metric}; choose one with .where(study=...)")
    with themed():
        if ax is None:
            from matplotlib import pyplot

            size = 7.6, panel_height(results.rows, along) + 0.4
            figure, ax = pyplot.subplots(figsize=size, layout="constrained")
            figure.supxlabel(caption(results, 125), x=0.01, ha="left", size=7.5, color=MUTED)
        draw(ax, results.rows, along)
    return ax


def caption(results: Results, width: int) -> str:
    """Enough for a chart to be understood after it is pasted somewhere else."""
    held = {
        name: headlines.short(values[0])
        for name in results.parameters()
        if len(values := results.distinct(name)) == 1
    }
    source = results.environment.get("source")
    workload = f"on {headlines.short(source)}" if source else "on a synthetic workload"
    parts = [f"{results.rows[0].study} {workload}", describe(held)]
    parts.append(environment.caption(results.environment))
    return textwrap.fill(". ".join(filter(None, parts)) + ".", width)


def lines_along(rows: Sequence[Row], along: str) -> list[Growth]:
    return growths(rows, along) if all(is_size(row.params.get(along)) for row in rows) else []


def panel_height(rows: Sequence[Row], along: str) -> float:
    return 3.5 if lines_along(rows, along) else max(2.4, 1.5 + 0.165 * len(rows))


def draw(ax: Axes, rows: Sequence[Row], along: str, ceiling: float | None = None) -> None:
    """`rows` share one metric. Call this inside `themed()`."""
    metric, unit = rows[0].metric, rows[0].unit
    measured = [row for row in rows if row.value is not None]
    name = label(metric) + (" per operation" if kind_of(metric) == "time" else "")
    if not measured:
        title = f"{headlines.sentence(label(metric))}: not measured on this platform"
        ax.set_axis_off()
    elif series := lines_along(measured, along):
        title = headlines.growth_headline(series)
        _draw_lines(ax, series, ceiling)
        ax.set(xlabel=label(along), ylabel=name)
        _format(ax.yaxis, unit)
    else:
        title = headlines.bars_headline(measured, along)
        _draw_bars(ax, measured, along, ceiling)
        ax.set(xlabel=name)
        _format(ax.xaxis, unit)
    characters = int(ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi * 11)
    ax.set_title(textwrap.fill(title, characters), pad=17)
    ax.annotate(
        CARRIES_OVER[kind_of(metric)],
        (0, 1),
        (0, 5),
        "axes fraction",
        "offset points",
        size=8,
        color=MUTED,
    )
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)


def _draw_lines(ax: Axes, series: Sequence[Growth], ceiling: float | None) -> None:
    sizes = sorted({size for each in series for size in each.sizes})
    _scale(ax, "x", sizes)
    _scale(ax, "y", [value for each in series for value in each.values])
    names, seen = headlines.series_names(series), set()
    for each in series:
        look = look_of(each.rows[0].variant)
        fill = "white" if each.rows[0].variant in seen else look.color
        seen.add(each.rows[0].variant)
        if curve := each.fit.curve:
            smooth = np.concatenate([np.linspace(*pair, 25) for pair in pairwise(each.sizes)])
            ax.plot(smooth, [curve(size) for size in smooth], "--", color=look.color, lw=1.1)
        else:
            ax.plot(each.sizes, each.values, color=look.color, lw=0.8)
        ax.plot(each.sizes, each.values, look.marker, color=look.color, mfc=fill, clip_on=False)
        for size, row in zip(each.sizes, each.rows, strict=True):
            if row.quartiles:
                ax.plot([size, size], row.quartiles, "_-", color=look.color, lw=1)
    if ceiling is not None:
        ax.axhline(ceiling, ls="--", color=MUTED, lw=1)
        ax.annotate("ceiling", (0.01, ceiling), xycoords=ax.get_yaxis_transform(), va="bottom")
    if ax.get_yscale() != "log" and ax.dataLim.ymin >= -1e-9:
        ax.set_ylim(0, ax.dataLim.ymax * 1.15 or 1)
    if len(sizes) <= 7:
        ax.xaxis.set_major_locator(FixedLocator(sizes))
    _format(ax.xaxis, unit_of(series[0].along))
    ax.grid(axis="y", color="#e6e8eb")
    _label_ends(ax, series, names)


def _label_ends(ax: Axes, series: Sequence[Growth], names: Sequence[str]) -> None:
    """Name each line at its right end, moving labels up until none overlap."""
    ax.get_ylim()  # settles the autoscaled limits, which the transform needs
    to_axes = ax.transScale + ax.transLimits
    ends = [to_axes.transform((each.sizes[-1], each.values[-1]))[1] for each in series]
    order = sorted(range(len(series)), key=ends.__getitem__)
    for below, above in pairwise(order):
        ends[above] = max(ends[above], ends[below] + _LABEL_GAP)
    ends[order[-1]] = min(ends[order[-1]], 1)
    for above, below in pairwise(reversed(order)):
        ends[below] = min(ends[below], ends[above] - _LABEL_GAP)
    for each, name, end in zip(series, names, ends, strict=True):
        text = headlines.short(name) + (f" ({each.shape} fit)" if each.shape != UNCLEAR else "")
        color = look_of(each.rows[0].variant).color
        ax.text(1.02, end, text, transform=ax.transAxes, va="center", color=color, size=8.5)


def _draw_bars(ax: Axes, rows: Sequence[Row], along: str, ceiling: float | None) -> None:
    variants = list(dict.fromkeys(row.variant for row in rows))
    groups = _bar_groups(rows, along)
    height = 0.84 / len(variants)
    legend = {}
    for position, members in enumerate(groups.values()):
        for row in members:
            look, value = look_of(row.variant), row.value or 0
            y = position + (variants.index(row.variant) - (len(variants) - 1) / 2) * height
            legend[row.variant] = ax.barh(
                y, value, height, color=look.color, hatch=look.hatch, edgecolor="white", lw=0.4
            )
            if row.quartiles:
                ax.plot(row.quartiles, [y, y], "|-", color="black", lw=1, ms=4)
            end = max(value, *(row.quartiles or (0,)))
            ax.annotate(
                show(value, row.unit),
                (end, y),
                (3, 0),
                textcoords="offset points",
                va="center",
                size=7.5,
            )
    if ceiling is not None:
        legend[f"ceiling, {show(ceiling, rows[0].unit)}"] = ax.axvline(
            ceiling, ls="--", color=MUTED, lw=1
        )
    ax.set_yticks(range(len(groups)), list(groups), parse_math=False)
    ax.set_ylim(len(groups) - 0.5, -0.5)
    ax.set_xlim(0, ax.dataLim.xmax * 1.18 or 1)
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=rows[0].unit == "count"))
    ax.legend(
        legend.values(),
        legend,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=8.5,
    )


def _bar_groups(rows: Sequence[Row], along: str) -> dict[str, list[Row]]:
    """One group for each value of `along`, split further where a variant would have two bars."""
    groups: dict[str, list[Row]] = {}
    distinct = len({(row.variant, row.params.get(along)) for row in rows}) == len(rows)
    for row in rows:
        varying = {
            name: headlines.short(value)
            for name, value in row.params.items()
            if any(other.params.get(name) != value for other in rows)
        }
        name = headlines.short(row.params.get(along, "")) if distinct else describe(varying)
        groups.setdefault(name, []).append(row)
    return groups


def _scale(ax: Axes, axis: Literal["x", "y"], values: Sequence[float]) -> None:
    positive = [value for value in values if value > 0]
    if positive and max(positive) >= _GEOMETRIC * min(positive):
        set_scale = ax.set_xscale if axis == "x" else ax.set_yscale
        if len(positive) == len(values):
            set_scale("log")
        else:  # linear near zero, so that zeros stay on the chart
            set_scale("symlog", linthresh=min(positive))


def _format(axis: Axis, unit: str) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: show(value, unit)))
    axis.set_minor_locator(NullLocator())
