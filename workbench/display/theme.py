"""How charts look. The theme applies only while one is drawn."""

import io
import warnings
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from workbench.base.text import show

INK, MUTED = "#1f2328", "#59636e"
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


def themed() -> AbstractContextManager[None]:
    return matplotlib.rc_context(_SETTINGS)


def format_axis(axis: Axis, unit: str) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: show(value, unit) if value else "0"))
    axis.set_minor_locator(NullLocator())


def svg(drawing: Figure) -> Markup:
    text = io.StringIO()
    with themed(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser picks the font
        drawing.savefig(
            text,
            format="svg",
            transparent=True,
            metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")),
        )
    document = text.getvalue()
    return Markup(document[document.index("<svg") :])
