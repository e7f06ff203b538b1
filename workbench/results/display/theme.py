"""How charts look. The theme applies only while one is drawn."""

import io
import warnings
import zlib
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import matplotlib
from markupsafe import Markup
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from workbench.plugins import Hook
from workbench.results.metrics import show
from workbench.results.row import Row

INK, MUTED = "#1f2328", "#59636e"


class Look(NamedTuple):
    color: str
    marker: str
    hatch: str


# Okabe and Ito's palette. Marker and hatch tell variants apart in greyscale.
BEFORE = Look("#D55E00", "o", "")
BETWEEN = Look("#E69F00", "s", "////")
AFTER = Look("#0072B2", "^", "....")
OTHERS = (
    Look("#CC79A7", "D", "xxxx"),
    Look("#56B4E9", "v", "\\\\\\\\"),
    Look("#555555", "P", "||||"),
    Look("#882255", "X", "----"),
)
_LOOKS = Hook[Mapping[str, Look]]("LOOKS", {})
_SETTINGS: Any = {
    "font.size": 9.5,
    "text.color": INK,
    "text.parse_math": False,  # labels may hold a user's dollar signs
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "legend.fontsize": 8.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "workbench",
}


def look_of(row: Row) -> Look:
    own = _LOOKS.of(row.subject).get(row.variant)
    return own or OTHERS[zlib.crc32(row.variant.encode()) % len(OTHERS)]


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
            text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    document = text.getvalue()
    return Markup(document[document.index("<svg") :])
