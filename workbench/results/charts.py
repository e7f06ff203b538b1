"""Results as charts: lines along a size, and bars along anything else."""

import textwrap
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, LogLocator
from matplotlib.transforms import Transform

from workbench.base.errors import InputError, unknown
from workbench.base.text import show
from workbench.display.charts import (
    FIGURE_INCHES,
    LONGEST_HEADING,
    MUTED,
    Bar,
    bars_inches,
    draw_bars,
    format_axis,
    themed,
    write_caption,
)
from workbench.display.looks import OTHERS, Look
from workbench.results import environment, headlines
from workbench.results.growth import Growth, growths
from workbench.results.headlines import short
from workbench.results.metrics import unit_of
from workbench.results.presentation import label_of, looks_of, trust
from workbench.results.row import Row, describe, distinct, held, is_size, parameters, varying

_MOST_GROUPS, _FEWEST_GROUPS, _MOST_LINES = 10, 4, 40
_LONGEST_NARROW_NAME, _LONGEST_NARROW_PART = 20, 13


def _draw_groups(
    ax: Axes,
    rows: Sequence[Row],
    along: str,
    looks: Mapping[str, Look],
    names: Mapping[str, str],
) -> None:
    """A group for each value of `along`, under a heading."""
    groups, total = _bar_groups(rows, along)

    def bar(row: Row) -> Bar:
        name = short(names[row.variant], _LONGEST_NARROW_NAME)
        return Bar(row.value or 0, name, looks[row.variant], spread=row.quartiles)

    draw_bars(ax, [(heading, [*map(bar, own)]) for heading, own in groups.items()], rows[0].unit)
    if rows[0].ceiling:  # whose line would strike through the labels, and whose name goes below
        for text in ax.texts:
            text.set_bbox({"color": "white", "pad": 0})
        ax.set_ylim(bottom=ax.get_ylim()[0] + 1)
    left_out = f": the {len(groups)} costliest of {total}" if total > len(groups) else ""
    ax.set_xlabel(ax.get_xlabel() + left_out)


def _bar_groups(rows: Sequence[Row], along: str) -> tuple[dict[str, list[Row]], int]:
    """The groups to draw, and how many there are in all.

    There is one for each value of `along`, split further where a variant would have two bars.
    Of too many, the one with the longest bar stays, and then those whose bars add up to most.
    """
    differing = [name for name in rows[0].params if len({row.params.get(name) for row in rows}) > 1]
    is_enough = len({(row.variant, row.params.get(along)) for row in rows}) == len(rows)
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        key = tuple(row.params.get(name) for name in ([along] if is_enough else differing))
        groups.setdefault(key, []).append(row)
    shown = list(groups.values())
    most = min(max(_MOST_LINES // (1 + max(map(len, shown))), _FEWEST_GROUPS), _MOST_GROUPS)
    if len(shown) > most:
        longest = max(rows, key=headlines.value_of)
        shown.sort(key=lambda own: (longest not in own, -sum(map(headlines.value_of, own))))
    named: dict[str, list[Row]] = {}
    for members in shown[:most]:
        first = members[0]
        settings = describe({name: short(first.params.get(name, "")) for name in differing})
        name = _heading(first, along) if is_enough else settings
        while name in named:  # shortened to the same text
            name += "*"
        named[name] = members
    return named, len(groups)


def _heading(row: Row, along: str) -> str:
    value = row.params.get(along, "")
    if isinstance(value, str):
        return short(value, LONGEST_HEADING)
    return f"{label_of(row, along)}: {short(value) if isinstance(value, bool) else show(value)}"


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
    own_looks = _line_looks(series, looks)
    _draw_series(ax, series, own_looks)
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
    _label_ends(ax, series, own_looks, names)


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


def _line_looks(series: Sequence[Growth], looks: Mapping[str, Look]) -> list[Look]:
    """A variant's further lines get other markers, and other colours if it is the only one."""
    variants, found = [each.rows[0].variant for each in series], []
    for place, variant in enumerate(variants):
        own = looks[variant]
        choices = [own, *(e for e in OTHERS if e.color != own.color and e.marker != own.marker)]
        look = choices[variants[:place].count(variant) % len(choices)]
        found.append(look._replace(color=own.color) if len(set(variants)) > 1 else look)
    return found


def _draw_series(ax: Axes, series: Sequence[Growth], looks: Sequence[Look]) -> None:
    twins = Counter(_outline(each) for each in series)
    seen = set()
    for each, look in zip(series, looks, strict=True):
        fill = "white" if each.rows[0].variant in seen else look.color
        seen.add(each.rows[0].variant)
        if curve := curve_of(each):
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


def curve_of(series: Growth) -> Callable[[float], float] | None:
    """None where it would give noise a shape."""
    return None if series.is_noise and series.shape != "flat" else series.fit.curve


def _outline(series: Growth) -> str:
    return f"{series.values[0]:.1e} {series.values[-1]:.1e}"


def _label_ends(
    ax: Axes, series: Sequence[Growth], looks: Sequence[Look], names: Sequence[str]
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
    for look, name, end in zip(looks, names, ends, strict=True):
        ax.text(1.03, end, name, transform=ax.transAxes, va="center", color=look.color)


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


def lines_along(rows: Sequence[Row], along: str) -> list[Growth]:
    return growths(rows, along) if all(is_size(row.params.get(along)) for row in rows) else []


def panel_height(rows: Sequence[Row], along: str) -> float:
    """In inches, without a title or a caption."""
    if lines_along(rows, along):
        return 3
    groups = _bar_groups(rows, along)[0]
    return bars_inches(sum(len(each) + 1 for each in groups.values()))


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
        _draw_groups(ax, measured, along, looks, shown)
        return headlines.bars_headline(measured, along)
    labels = [
        _with_fit(", ".join(parts), each) if names is None else _narrow(parts)
        for parts, each in zip(headlines.series_parts(series, shown), series, strict=True)
    ]
    ax.set_ylabel(quantity)
    _draw_lines(ax, series, looks, labels)
    return headlines.growth_headline(series)


def _with_fit(name: str, series: Growth) -> str:
    return headlines.short(name) + (f" ({series.shape} fit)" if curve_of(series) else "")


def _narrow(parts: Sequence[str]) -> str:
    """Each is cut by itself, since the last may be all that tells two lines apart."""
    width = _LONGEST_NARROW_NAME if len(parts) == 1 else _LONGEST_NARROW_PART
    return ", ".join(short(part, width) for part in parts)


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

_MOST_SERIES = 16


def plot(rows: Sequence[Row], versions: dict[str, str], along: str | None, ax: Axes | None) -> Axes:
    """`rows` share one metric, and `versions` is their environment."""
    if along is None:
        along = _first_varying(rows := legible(rows))
    elif along not in parameters(rows):
        raise unknown("parameter", along, parameters(rows))
    if len(distinct(rows, "study")) > 1:
        raise InputError(
            f"several studies have {rows[0].metric}; choose one with .where(study=...)"
        )
    if ax is None:
        from matplotlib import pyplot

        # Outside the theme, whose exit would undo Jupyter's switch to showing figures inline.
        ax = captioned_axes(pyplot.figure(), rows, versions, along)
    with themed():
        _draw_titled(ax, rows, along)
    return ax


def legible(rows: Sequence[Row]) -> Sequence[Row]:
    """Of more lines than could be told apart, only the largest size is kept."""
    along = _first_varying(rows)
    if len(series := lines_along(rows, along)) <= _MOST_SERIES:
        return rows
    largest = max(each.sizes[-1] for each in series)
    return [row for row in rows if row.params[along] == largest]


def captioned_axes(
    figure: Figure, rows: Sequence[Row], versions: dict[str, str], along: str | None = None
) -> Axes:
    figure.set_size_inches(FIGURE_INCHES, panel_height(rows, along or _first_varying(rows)) + 1.1)
    figure.set_layout_engine("constrained")
    with themed():
        write_caption(figure, caption(rows, versions))
        return figure.add_subplot()


def _first_varying(rows: Sequence[Row]) -> str:
    return next(iter(varying(rows)), "")


def caption(rows: Sequence[Row], versions: dict[str, str]) -> str:
    """Enough for a chart to be understood after it is pasted somewhere else."""
    source = versions.get("source")
    usual = " on a synthetic workload" if rows[0].subject else ""
    workload = f" on {short(source)}" if source else usual
    parts = [rows[0].study + workload, describe({k: short(v) for k, v in held(rows).items()})]
    variants = map(str, distinct(rows, "variant"))
    captions = (environment.caption(environment.of_variant(versions, name)) for name in variants)
    parts.append("; ".join(dict.fromkeys(captions)))
    return ". ".join(filter(None, parts)) + "."


def _draw_titled(ax: Axes, rows: Sequence[Row], along: str) -> None:
    title = draw_marks(ax, rows, along, looks_of(rows))
    characters = int(ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi * 10.5)
    ax.set_title(textwrap.fill(title, characters), pad=17)
    ax.annotate(
        trust(rows[0]), (0, 1), (0, 5), "axes fraction", "offset points", size=8, color=MUTED
    )
