"""Charts: their theme, the bar chart, and their place in a page or a figure.

Matplotlib is imported only when something is drawn, and the theme applies only meanwhile.
"""

import io
import textwrap
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

from markupsafe import Markup

from workbench.base.text import printable, show
from workbench.display.blocks import Block, Footnote, Terminal
from workbench.display.looks import AFTER, BEFORE, Look
from workbench.display.text import html

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

INK, MUTED, PALE = "#1f2328", "#59636e", "#d0d7de"
LONGEST_HEADING = 44
FIGURE_INCHES = 7.6
_NARROW_INCHES, _CHARACTER_INCHES, _LINE_INCHES = 4.4, 0.082, 0.18
_SETTINGS: Any = {
    "font.size": 9.5,
    "text.color": INK,
    "text.parse_math": False,  # labels may hold a user's dollar signs
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "legend.fontsize": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "workbench",
}


def can_draw() -> bool:
    """The slim package cannot, and its pages go without charts."""
    return find_spec("matplotlib") is not None


def themed() -> AbstractContextManager[None]:
    import matplotlib

    return matplotlib.rc_context(_SETTINGS)


def format_axis(axis: "Axis", unit: str) -> None:
    axis.set_major_formatter(lambda value, _: show(value, unit) if value else "0")
    axis.set_ticks([], minor=True)


def write_caption(figure: "Figure", text: str) -> None:
    figure.supxlabel(textwrap.fill(text, 125), x=0.01, ha="left", size=7.5, color=MUTED)


def svg(figure: "Figure") -> Markup:
    text = io.StringIO()
    with themed(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser picks the font
        figure.savefig(
            text,
            format="svg",
            transparent=True,
            metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")),
        )
    document = text.getvalue()
    return Markup(document[document.index("<svg") :])


class Bar(NamedTuple):
    value: float
    name: str = ""  # beside it
    look: Look = Look(AFTER.color, "", "")
    label: str = ""  # at its end, in place of its value
    spread: tuple[float, float] | None = None
    extra: float = 0  # drawn pale, after the value


BarGroups = Sequence[tuple[str, Sequence[Bar]]]  # each under a heading, which may be empty


def bars_inches(lines: int) -> float:
    """The height for this many bars and headings."""
    return 0.7 + _LINE_INCHES * max(lines, 4)


def draw_bars(ax: "Axes", groups: BarGroups, unit: str) -> None:
    """They start at zero. Each has its name and its value, however short it is."""
    from matplotlib.ticker import MaxNLocator

    names: dict[float, str] = {}
    line = 0.0
    for heading, bars in groups:
        if heading:
            _write_heading(ax, printable(heading), line + 0.15)
            line += 1
        for bar in bars:
            _draw_bar(ax, bar, line, unit)
            names[line], line = bar.name, line + 1
    ax.set_yticks(list(names), list(names.values()), parse_math=False)
    ax.set(xlim=(0, ax.dataLim.xmax * 1.3 or 1), ylim=(line - 0.3, -0.6))
    ax.tick_params(axis="y", length=0, labelcolor=MUTED)
    ax.spines[["top", "right"]].set_visible(False)
    ax.xaxis.set_major_locator(MaxNLocator(3, integer=unit == "count"))
    format_axis(ax.xaxis, unit)


def _write_heading(ax: "Axes", text: str, line: float) -> None:
    """Above its bars, to leave them room on a phone. A long path keeps its end."""
    shown = text if len(text) <= LONGEST_HEADING else f"…{text[1 - LONGEST_HEADING :]}"
    label = ax.annotate(shown, (0, line), (3, 0), ax.get_yaxis_transform(), "offset points")
    label.set(va="center", parse_math=False, in_layout=False)


def _draw_bar(ax: "Axes", bar: Bar, y: float, unit: str) -> None:
    if bar.spread:
        ax.plot(bar.spread, [y, y], "|-", color="black", lw=1, ms=4)
    end, label = max(bar.value + bar.extra, *(bar.spread or (0,))), show(bar.value, unit)
    ax.annotate(bar.label or label, (end, y), (3, 0), textcoords="offset points", va="center")
    ax.barh(y, bar.value, 0.8, color=bar.look.color, hatch=bar.look.hatch, edgecolor="white", lw=0)
    if bar.extra:
        ax.barh(y, bar.extra, 0.8, bar.value, color=PALE)


class _Drawn(Block):
    """Only HTML can show it, and nothing is drawn until then."""

    def text(self, terminal: Terminal) -> str:
        return ""

    def markdown(self) -> str:
        return ""


@dataclass(frozen=True)
class Chart(_Drawn):
    """As narrow as a phone. Its title is text that the page wraps."""

    draw: Callable[["Axes"], str]  # gives its title
    inches: float  # high
    note: str = ""

    def drawn(self) -> tuple[str, Markup]:
        """Its title and its SVG."""
        from matplotlib.figure import Figure

        with themed():
            figure = Figure(figsize=(_NARROW_INCHES, self.inches))
            title = self.draw(ax := figure.add_axes((0, 0, 1, 1)))
            _make_room_for_labels(ax, self.inches)
        return title, svg(figure)

    def html(self) -> Markup:
        title, picture = self.drawn()
        return Markup(
            '<figure class="chart"><figcaption><strong>{0}</strong> <small>{1}</small></figcaption>'
            '\n<div role="img" aria-label="{0}">{2}</div></figure>'
        ).format(html(title), html(self.note), picture)


def _make_room_for_labels(ax: "Axes", inches_high: float) -> None:
    """By counting characters. Matplotlib's own layout would take most of a report's drawing."""
    low, high = sorted(ax.get_ylim())
    ticks = [each for each in ax.get_yticklabels() if low <= each.get_position()[1] <= high]
    line_ends = [each for each in ax.texts if each.get_transform() is ax.transAxes]
    upright = [each for each in ax.get_xticklabels() if each.get_rotation()]
    left, right, below = (
        _CHARACTER_INCHES * max((len(each.get_text()) for each in texts), default=0)
        for texts in (ticks, line_ends, upright)
    )
    left += 0.35 if ax.get_ylabel() else 0.1
    right, bottom, top = max(right + 0.1, 0.3), max(below + 0.2, 0.5), 0.1
    if legend := ax.get_legend():
        top += legend.get_window_extent().height / ax.figure.dpi
    width, height = 1 - (left + right) / _NARROW_INCHES, 1 - (bottom + top) / inches_high
    ax.set_position((left / _NARROW_INCHES, bottom / inches_high, width, height))


def bar_chart(title: str, groups: BarGroups, unit: str) -> Chart:
    def draw(ax: "Axes") -> str:
        draw_bars(ax, groups, unit)
        return title

    return Chart(draw, bars_inches(sum(len(bars) + bool(heading) for heading, bars in groups)))


def before_and_after(title: str, before: float, after: float, unit: str) -> Chart:
    bars = [Bar(before, "before", BEFORE), Bar(after, "after", AFTER)]
    return replace(bar_chart(title, [("", bars)], unit), inches=1.2)


@dataclass(frozen=True)
class Charts(_Drawn):
    """Several with one caption: side by side in a page, and stacked in a figure."""

    charts: Sequence[Chart]
    caption: str

    def html(self) -> Markup:
        if self.charts and not can_draw():
            return Footnote("The full package would draw charts here.").html()
        row = Markup("\n").join(chart.html() for chart in self.charts)
        return row and Markup('<div class="row">{}</div>{}').format(row, Footnote(self.caption))

    def figure(self) -> "Figure":
        from matplotlib import pyplot

        heights = [chart.inches + 0.3 for chart in self.charts]
        figure = pyplot.figure(figsize=(FIGURE_INCHES, 0.4 + sum(heights)), layout="constrained")
        with themed():
            grid = figure.add_gridspec(len(heights) or 1, 1, height_ratios=heights or None)
            for place, chart in enumerate(self.charts):
                ax = figure.add_subplot(grid[place])
                ax.set_title(textwrap.fill(chart.draw(ax), 75), pad=20 if ax.get_legend() else 6)
            write_caption(figure, self.caption)
        pyplot.close(figure)  # or a notebook would show it twice
        return figure
