"""Charts for a page. Each is as narrow as a phone, and its title is text that the page wraps."""

from collections.abc import Callable
from typing import NamedTuple

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.results.display.theme import svg, themed

_INCHES_WIDE = 4.4


class Picture(NamedTuple):
    title: str
    svg: Markup
    note: str = ""


def picture(draw: Callable[[Axes], str], inches_high: float, note: str = "") -> Picture:
    with themed():
        figure = Figure(figsize=(_INCHES_WIDE, inches_high), layout="constrained")
        title = draw(figure.add_subplot())
    return Picture(title, svg(figure), note)
