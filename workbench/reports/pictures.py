"""Charts for a page. Each is as narrow as a phone, and its title is text that the page wraps."""

from collections.abc import Callable
from typing import NamedTuple

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.results.display.theme import svg, themed

_INCHES_WIDE, _CHARACTER_INCHES = 4.4, 0.082


class Picture(NamedTuple):
    title: str
    svg: Markup
    note: str = ""


def picture(draw: Callable[[Axes], str], inches_high: float, note: str = "") -> Picture:
    with themed():
        figure = Figure(figsize=(_INCHES_WIDE, inches_high))
        title = draw(ax := figure.add_axes((0, 0, 1, 1)))
        _make_room_for_labels(ax, inches_high)
    return Picture(title, svg(figure), note)


def _make_room_for_labels(ax: Axes, inches_high: float) -> None:
    """By counting characters. Matplotlib's own layout would take most of a report's drawing."""
    low, high = sorted(ax.get_ylim())
    ticks = [each for each in ax.get_yticklabels() if low <= each.get_position()[1] <= high]
    line_ends = [each for each in ax.texts if each.get_transform() is ax.transAxes]
    left, right = (
        _CHARACTER_INCHES * max((len(each.get_text()) for each in texts), default=0)
        for texts in (ticks, line_ends)
    )
    left += 0.35 if ax.get_ylabel() else 0.1
    right, bottom, top = max(right + 0.1, 0.3), 0.5, 0.35 if ax.get_legend() else 0.1
    width, height = 1 - (left + right) / _INCHES_WIDE, 1 - (bottom + top) / inches_high
    ax.set_position((left / _INCHES_WIDE, bottom / inches_high, width, height))
