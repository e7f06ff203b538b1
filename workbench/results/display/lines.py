"""Growth as lines: measured points marked, fits dashed, and each line named at its end."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, LogLocator
from matplotlib.transforms import Transform

from workbench.results.display.looks import Look
from workbench.results.display.theme import format_axis
from workbench.results.growth import Growth
from workbench.results.metrics import unit_of

_GEOMETRIC = 20  # a range this wide gets a log axis
_LABEL_GAP = 0.075  # of the axes' height
_TICK_GAP_INCHES = 0.75


def draw_lines(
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
    ax.set(xlabel=series[0].rows[0].label(series[0].along) + (" (log scale)" if log_x else ""))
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
