"""How charts look. The theme applies only while one is drawn."""

import zlib
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, NullLocator

from workbench.results.metrics import show

INK, MUTED = "#1f2328", "#59636e"


class Look(NamedTuple):
    color: str
    marker: str
    hatch: str


# Okabe and Ito's palette. Marker and hatch tell variants apart in greyscale.
_BEFORE = Look("#D55E00", "o", "")
_BETWEEN = Look("#E69F00", "s", "////")
_AFTER = Look("#0072B2", "^", "....")
_OTHERS = (
    Look("#CC79A7", "D", "xxxx"),
    Look("#56B4E9", "v", "\\\\\\\\"),
    Look("#555555", "P", "||||"),
    Look("#882255", "X", "----"),
)
_LOOKS = {
    **dict.fromkeys(("rescan", "full", "raw", "streaming", "naive", "unweighed"), _BEFORE),
    **dict.fromkeys(("scoped", "stripped", "snapshot"), _BETWEEN),
    **dict.fromkeys(("routed", "slim", "resume", "buffered", "bounded", "t3"), _AFTER),
    **dict.fromkeys(("windowed", "v2"), _OTHERS[0]),
    "slimmed": _OTHERS[1],
    "lean": Look("#009E73", "*", "++++"),
}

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


def look_of(variant: str) -> Look:
    return _LOOKS.get(variant) or _OTHERS[zlib.crc32(variant.encode()) % len(_OTHERS)]


def themed() -> AbstractContextManager[None]:
    return matplotlib.rc_context(_SETTINGS)


def format_axis(axis: Axis, unit: str) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: show(value, unit) if value else "0"))
    axis.set_minor_locator(NullLocator())
