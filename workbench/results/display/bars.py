"""Values as bars that start at zero, grouped by a parameter that is not a size."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from workbench.results.display import headlines
from workbench.results.display.theme import MUTED, format_axis, look_of
from workbench.results.metrics import show
from workbench.results.row import Row, describe

_MOST_GROUPS = 10


def draw_bars(ax: Axes, rows: Sequence[Row], along: str, name: str, ceiling: float | None) -> None:
    variants = list(dict.fromkeys(row.variant for row in rows))
    groups, total = bar_groups(rows, along)
    height = 0.84 / len(variants)
    legend: dict[str, Any] = {}
    for position, members in enumerate(groups.values()):
        for row in members:
            y = position + (variants.index(row.variant) - (len(variants) - 1) / 2) * height
            legend[headlines.short(row.variant)] = _bar(ax, row, y, height)
    if ceiling is not None:
        line = ax.axvline(ceiling, ls="--", color=MUTED, lw=1, zorder=0)
        legend[f"ceiling, {show(ceiling, rows[0].unit)}"] = line
    ax.set_yticks(range(len(groups)), list(groups), parse_math=False)
    ax.set_ylim(len(groups) - 0.5, -0.5)
    ax.set_xlim(0, ax.dataLim.xmax * 1.18 or 1)
    ax.set_xlabel(
        name + (f", the {len(groups)} costliest of {total}" if total > len(groups) else "")
    )
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=rows[0].unit == "count"))
    format_axis(ax.xaxis, rows[0].unit)
    ax.legend(legend.values(), legend, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def bar_groups(rows: Sequence[Row], along: str) -> tuple[dict[str, list[Row]], int]:
    """The groups to draw, and how many there are in all.

    There is one for each value of `along`, split further where a variant would have two bars.
    Of too many, those stay that cost most even in their cheapest variant.
    """
    varying = [name for name in rows[0].params if len({row.params.get(name) for row in rows}) > 1]
    distinct = len({(row.variant, row.params.get(along)) for row in rows}) == len(rows)
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        key = tuple(row.params.get(name) for name in ([along] if distinct else varying))
        groups.setdefault(key, []).append(row)
    shown = list(groups.values())
    if len(shown) > _MOST_GROUPS:
        shown.sort(key=lambda members: -min(row.value or 0 for row in members))
    named: dict[str, list[Row]] = {}
    for members in shown[:_MOST_GROUPS]:
        short = {name: headlines.short(value) for name, value in members[0].params.items()}
        name = (
            short.get(along, "") if distinct else describe({k: short.get(k, "") for k in varying})
        )
        while name in named:  # shortened to the same text
            name += "*"
        named[name] = members
    return named, len(groups)


def _bar(ax: Axes, row: Row, y: float, height: float) -> object:
    look, value = look_of(row), row.value or 0
    if row.quartiles:
        ax.plot(row.quartiles, [y, y], "|-", color="black", lw=1, ms=4)
    end = max(value, *(row.quartiles or (0,)))
    text = show(value, row.unit)
    ax.annotate(text, (end, y), (3, 0), textcoords="offset points", va="center", size=7.5)
    return ax.barh(y, value, height, color=look.color, hatch=look.hatch, edgecolor="white", lw=0.4)
