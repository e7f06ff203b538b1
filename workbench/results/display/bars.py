"""Bars that start at zero. Each has its name and its value, however short it is."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from workbench.results.display.headlines import short
from workbench.results.display.looks import Look
from workbench.results.display.theme import MUTED, format_axis
from workbench.results.metrics import show
from workbench.results.row import Row, describe

LONGEST_HEADING, LINE_INCHES = 44, 0.18
_MOST_GROUPS, _FEWEST_GROUPS, _MOST_LINES = 10, 4, 40


def draw_bars(
    ax: Axes,
    rows: Sequence[Row],
    along: str,
    looks: Mapping[str, Look],
    names: Mapping[str, str],
) -> None:
    """A group for each value of `along`, under a heading."""
    groups, total = bar_groups(rows, along)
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


def bar_groups(rows: Sequence[Row], along: str) -> tuple[dict[str, list[Row]], int]:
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
    return f"{row.label(along)}: {short(value) if isinstance(value, bool) else show(value)}"


def _bar(ax: Axes, row: Row, y: float, look: Look) -> None:
    value = row.value or 0
    if row.quartiles:
        ax.plot(row.quartiles, [y, y], "|-", color="black", lw=1, ms=4)
    end = max(value, *(row.quartiles or (0,)))
    ax.annotate(show(value, row.unit), (end, y), (3, 0), textcoords="offset points", va="center")
    ax.barh(y, value, 0.8, color=look.color, hatch=look.hatch, edgecolor="white", lw=0)
