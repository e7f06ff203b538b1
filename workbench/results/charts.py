"""Results as charts: lines along a size, bars along anything else, and a metric's history."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal, Protocol, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator
from matplotlib.transforms import Transform

from workbench.base.errors import InputError, unknown
from workbench.base.text import show
from workbench.display.looks import Look
from workbench.display.theme import INK, MUTED, format_axis, themed
from workbench.results import environment, headlines
from workbench.results.change import Change
from workbench.results.document import Document
from workbench.results.growth import UNCLEAR, Growth, growths
from workbench.results.headlines import listed, sentence, short
from workbench.results.metrics import unit_of
from workbench.results.presentation import label_of, looks_of, trust
from workbench.results.row import Row, Setting, describe, is_size

# Bars that start at zero. Each has its name and its value, however short it is.

LONGEST_HEADING, LINE_INCHES = 44, 0.18
_MOST_GROUPS, _FEWEST_GROUPS, _MOST_LINES = 10, 4, 40


def _draw_bars(
    ax: Axes,
    rows: Sequence[Row],
    along: str,
    looks: Mapping[str, Look],
    names: Mapping[str, str],
) -> None:
    """A group for each value of `along`, under a heading."""
    groups, total = _bar_groups(rows, along)
    ticks: dict[float, str] = {}
    line = 0.0
    for heading, members in groups.items():
        if heading:
            write_heading(ax, heading, line + 0.15)
            line += 1
        for row in members:
            _bar(ax, row, line, looks[row.variant])
            ticks[line], line = short(names[row.variant], 20), line + 1
    if rows[0].ceiling:  # whose line would strike through them
        for text in ax.texts:
            text.set_bbox({"color": "white", "pad": 0})
    ax.set_yticks(list(ticks), list(ticks.values()), parse_math=False)
    ax.set_ylim(line + (0.7 if rows[0].ceiling else -0.3), -0.6)  # the ceiling's name goes below
    left_out = f": the {len(groups)} costliest of {total}" if total > len(groups) else ""
    ax.set_xlabel(ax.get_xlabel() + left_out)
    scale_bars(ax, rows[0].unit)


def write_heading(ax: Axes, text: str, line: float) -> None:
    """Above its bars, since a long name beside them would leave them no room on a phone."""
    label = ax.annotate(text, (0, line), (3, 0), ax.get_yaxis_transform(), "offset points")
    label.set(va="center", parse_math=False, in_layout=False)


def scale_bars(ax: Axes, unit: str) -> None:
    ax.set_xlim(0, ax.dataLim.xmax * 1.3 or 1)
    ax.tick_params(axis="y", length=0, labelcolor=MUTED)
    ax.xaxis.set_major_locator(MaxNLocator(3, integer=unit == "count"))
    format_axis(ax.xaxis, unit)


def _bar_groups(rows: Sequence[Row], along: str) -> tuple[dict[str, list[Row]], int]:
    """The groups to draw, and how many there are in all.

    There is one for each value of `along`, split further where a variant would have two bars.
    Of too many, those with the longest bars stay.
    """
    varying = [name for name in rows[0].params if len({row.params.get(name) for row in rows}) > 1]
    distinct = len({(row.variant, row.params.get(along)) for row in rows}) == len(rows)
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        key = tuple(row.params.get(name) for name in ([along] if distinct else varying))
        groups.setdefault(key, []).append(row)
    shown = list(groups.values())
    most = min(max(_MOST_LINES // (1 + max(map(len, shown))), _FEWEST_GROUPS), _MOST_GROUPS)
    if len(shown) > most:
        shown.sort(key=lambda members: -max(row.value or 0 for row in members))
    named: dict[str, list[Row]] = {}
    for members in shown[:most]:
        first = members[0]
        settings = describe({name: short(first.params.get(name, "")) for name in varying})
        name = _heading(first, along) if distinct else settings
        while name in named:  # shortened to the same text
            name += "*"
        named[name] = members
    return named, len(groups)


def _heading(row: Row, along: str) -> str:
    value = row.params.get(along, "")
    if isinstance(value, str):
        return short(value, LONGEST_HEADING)
    return f"{label_of(row, along)}: {short(value) if isinstance(value, bool) else show(value)}"


def _bar(ax: Axes, row: Row, y: float, look: Look) -> None:
    value = row.value or 0
    if row.quartiles:
        ax.plot(row.quartiles, [y, y], "|-", color="black", lw=1, ms=4)
    end = max(value, *(row.quartiles or (0,)))
    ax.annotate(show(value, row.unit), (end, y), (3, 0), textcoords="offset points", va="center")
    ax.barh(y, value, 0.8, color=look.color, hatch=look.hatch, edgecolor="white", lw=0)


# Growth as lines: measured points marked, fits dashed, and each line named at its end.

_GEOMETRIC = 20  # a range this wide gets a log axis
_LABEL_GAP = 0.075  # of the axes' height
_TICK_GAP_INCHES = 0.75


def _draw_lines(
    ax: Axes, series: Sequence[Growth], looks: Mapping[str, Look], names: Sequence[str]
) -> None:
    sizes = sorted({size for each in series for size in each.sizes})
    values = [value for each in series for value in each.values]
    log_x = _log_scale(ax, "x", sizes, _GEOMETRIC)
    # With only one log axis, linear growth would look explosive, or seem to level off.
    log_y = _log_scale(ax, "y", values, 4 if log_x else _GEOMETRIC)
    log_x = log_x or (log_y and _log_scale(ax, "x", sizes, 2))
    _draw_series(ax, series, looks)
    if not log_y and min(values) >= 0:
        ax.set_ylim(0, ax.dataLim.ymax * 1.15 or 1)
    elif min(values) == 0:
        ax.set_ylim(bottom=0)
    if len(sizes) <= 7:
        ax.xaxis.set_major_locator(FixedLocator(_spaced(ax, sizes)))
    format_axis(ax.xaxis, unit_of(series[0].along))
    format_axis(ax.yaxis, series[0].rows[0].unit)
    ax.set(xlabel=label_of(series[0].rows[0], series[0].along) + (" (log scale)" if log_x else ""))
    ax.set(ylabel=ax.get_ylabel() + (" (log scale)" if log_y else ""))
    ax.grid(axis="y", color="#e6e8eb")
    _label_ends(ax, series, looks, names)


def _spaced(ax: Axes, sizes: Sequence[float]) -> list[float]:
    """The sizes whose labels have room, taken from the largest down."""
    to_axes = _to_axes(ax)
    gap = _TICK_GAP_INCHES * ax.figure.dpi / ax.figure.bbox.width
    kept: dict[float, float] = {}
    for size in reversed(sizes):
        position = to_axes.transform((size, 1))[0]
        if all(other - position >= gap for other in kept.values()):
            kept[size] = position
    return sorted(kept)


def _draw_series(ax: Axes, series: Sequence[Growth], looks: Mapping[str, Look]) -> None:
    twins = Counter(_outline(each) for each in series)
    seen = set()
    for each in series:
        look = looks[each.rows[0].variant]
        fill = "white" if each.rows[0].variant in seen else look.color
        seen.add(each.rows[0].variant)
        if curve := each.fit.curve:
            smooth = np.concatenate([np.linspace(*pair, 25) for pair in pairwise(each.sizes)])
            ax.plot(smooth, [curve(size) for size in smooth], "--", color=look.color, lw=1.1)
        else:
            ax.plot(each.sizes, each.values, color=look.color, lw=0.8)
        # Series that coincide get markers of falling size, so that all of them show.
        twins[_outline(each)] -= 1
        marker_size = 6 + 3 * min(twins[_outline(each)], 3)
        points = ax.plot(each.sizes, each.values, look.marker, color=look.color, mfc=fill)
        points[0].set(markersize=marker_size, clip_on=False, zorder=3)
        for size, row in zip(each.sizes, each.rows, strict=True):
            if row.quartiles:
                ax.plot([size, size], row.quartiles, "_-", color=look.color, lw=1)


def _outline(series: Growth) -> str:
    return f"{series.values[0]:.1e} {series.values[-1]:.1e}"


def _label_ends(
    ax: Axes, series: Sequence[Growth], looks: Mapping[str, Look], names: Sequence[str]
) -> None:
    """Name each line at its right end, moving labels apart until none overlap."""
    to_axes = _to_axes(ax)
    ends = [to_axes.transform((each.sizes[-1], each.values[-1]))[1] for each in series]
    order = sorted(range(len(series)), key=ends.__getitem__)
    for below, above in pairwise(order):
        ends[above] = max(ends[above], ends[below] + _LABEL_GAP)
    ends[order[-1]] = min(ends[order[-1]], 1 - _LABEL_GAP / 2)
    for above, below in pairwise(reversed(order)):
        ends[below] = min(ends[below], ends[above] - _LABEL_GAP)
    for each, name, end in zip(series, names, ends, strict=True):
        color = looks[each.rows[0].variant].color
        ax.text(1.03, end, name, transform=ax.transAxes, va="center", color=color)


def _to_axes(ax: Axes) -> Transform:
    ax.axis()  # settles the autoscaled limits, which the transform needs
    return ax.transScale + ax.transLimits


def _log_scale(ax: Axes, axis: Literal["x", "y"], values: Sequence[float], ratio: float) -> bool:
    positive = [value for value in values if value > 0]
    if not positive or max(positive) < ratio * min(positive):
        return False
    set_scale = ax.set_xscale if axis == "x" else ax.set_yscale
    if len(positive) == len(values):
        set_scale("log")
    else:  # linear near zero, so that zeros stay on the chart
        set_scale("symlog", linthresh=min(positive))
    if axis == "y" and max(positive) < 100 * min(positive):
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    return True


# One metric on one pair of axes: lines along a size, or bars along anything else.

_LONGEST_NARROW_NAME = 20


def lines_along(rows: Sequence[Row], along: str) -> list[Growth]:
    return growths(rows, along) if all(is_size(row.params.get(along)) for row in rows) else []


def panel_height(rows: Sequence[Row], along: str) -> float:
    """In inches, without a title or a caption."""
    if lines_along(rows, along):
        return 3
    groups = _bar_groups(rows, along)[0]
    return 0.7 + LINE_INCHES * max(sum(len(each) + 1 for each in groups.values()), 4)


def draw_marks(
    ax: Axes,
    rows: Sequence[Row],
    along: str,
    looks: Mapping[str, Look],
    names: Mapping[str, str] | None = None,
) -> str:
    """Gives what they show, for a title. `names` label the variants of a narrow chart."""
    measured = [row for row in rows if row.value is not None]
    if not measured:
        ax.set_axis_off()
        return f"{headlines.sentence(label_of(rows[0]))}: not measured here"
    shown = {row.variant: row.variant for row in rows} | dict(names or {})
    quantity = label_of(rows[0]) + (" per operation" if rows[0].metric == "elapsed_ns" else "")
    ceiling, *other_ceilings = {row.ceiling for row in rows}
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    series = lines_along(measured, along)
    if ceiling is not None and not other_ceilings:
        _draw_ceiling(ax, ceiling, rows[0].unit, is_upright=not series)
    if not series:
        ax.set_xlabel(quantity)
        _draw_bars(ax, measured, along, looks, shown)
        return headlines.bars_headline(measured, along)
    labels = [
        _with_fit(name, each) if names is None else headlines.short(name, _LONGEST_NARROW_NAME)
        for name, each in zip(headlines.series_names(series, shown), series, strict=True)
    ]
    ax.set_ylabel(quantity)
    _draw_lines(ax, series, looks, labels)
    return headlines.growth_headline(series)


def _with_fit(name: str, series: Growth) -> str:
    return headlines.short(name) + (f" ({series.shape} fit)" if series.shape != UNCLEAR else "")


def _draw_ceiling(ax: Axes, ceiling: float, unit: str, *, is_upright: bool) -> None:
    text = f"ceiling, {show(ceiling, unit)}"
    (ax.axvline if is_upright else ax.axhline)(ceiling, ls="--", color=MUTED, lw=1, zorder=0)
    if is_upright:
        ax.annotate(text, (ceiling, 0), (3, 3), ax.get_xaxis_transform(), "offset points").set(
            color=MUTED, in_layout=False
        )
    else:
        ax.annotate(text, (0.01, ceiling), xycoords=ax.get_yaxis_transform(), va="bottom")


# A chart that stands alone: one metric, with its title and its caption.

_MOST_TITLE_LINES = 16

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
    if len(series := lines_along(results.rows, along)) <= _MOST_TITLE_LINES:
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


# Metrics by revision, with a mark wherever one stepped.

_MOST_TICKS = 24


class Timeline(Protocol):
    @property
    def revisions(self) -> Sequence[str]: ...
    @property
    def runs(self) -> Sequence[Document]: ...
    @property
    def steps(self) -> list[tuple[int, Change]]: ...
    @property
    def doubts(self) -> list[tuple[int, Change]]: ...


def plot_history(
    history: Timeline, metric: str, wanted: Mapping[str, Setting], ax: Axes | None
) -> Axes:
    rows = [row for run in history.runs for row in run.where(metric=metric, **wanted).rows]
    if len({row.study for row in rows if row.value is not None}) != 1:
        raise InputError(f"expected one study with {metric}; choose it with study=...")
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(8, 3.6), layout="constrained")
    with themed():
        draw_history(ax, history, rows)
    return ax


def draw_history(ax: Axes, history: Timeline, rows: Sequence[Row]) -> None:
    """One line for each variant: at the point that stepped most, or else at its costliest."""
    weights: dict[object, float] = {}
    for _, change in history.steps:
        weights[change.row.key] = max(change.weight, weights.get(change.row.key, 0))
    ranked = sorted(rows, key=lambda row: (weights.get(row.key, 0), row.value or 0))
    shown, stepped = {row.variant: row for row in ranked}, set()
    looks, most_runs = looks_of(rows), 0
    for variant, chosen in shown.items():
        found = ({row.key: row.value for row in run.rows}.get(chosen.key) for run in history.runs)
        values = {index: value for index, value in enumerate(found) if value is not None}
        look, most_runs = looks[variant], max(most_runs, len(values))
        name = f"{short(variant)}\n{short(describe(chosen.params), 60)}"
        ax.plot(
            list(values),
            list(values.values()),
            marker=look.marker,
            color=look.color,
            drawstyle="steps-post",
            label=f" {name}",
        )
        for index in (index for index, change in history.steps if change.row.key == chosen.key):
            stepped.add(index)
            ax.plot(index, values[index], "o", ms=14, mfc="none", color=INK, clip_on=False)
    revisions = list(map(short, history.revisions))
    finding = (
        f"stepped at {listed([revisions[i] for i in sorted(stepped)][:4])}"
        if stepped
        else "steady"
        if most_runs > 1
        else "measured once"
    )
    drawn = {row.key for row in shown.values()}
    gaps = sorted({index for index, change in history.doubts if change.row.key in drawn})
    if gaps:
        finding += f"; not checked at {listed([revisions[i] for i in gaps[:2]])}"
    ax.set_title(f"{sentence(short(label_of(rows[0])))} of {short(rows[0].study)}: {finding}")
    ticks = sorted({*range(0, len(revisions), -(-len(revisions) // _MOST_TICKS)), *stepped})
    ax.set_xticks(ticks, [revisions[i] for i in ticks], rotation=35, ha="right", parse_math=False)
    ax.set(
        ylim=(0, ax.dataLim.ymax * 1.15 or 1),
        xlabel="revision",
        ylabel=short(label_of(rows[0])),
    )
    format_axis(ax.yaxis, rows[0].unit)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
