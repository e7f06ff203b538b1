"""Each variant's colour, marker and hatch. The last two tell variants apart in greyscale."""

import zlib
from collections.abc import Mapping
from typing import NamedTuple


class Look(NamedTuple):
    color: str
    marker: str
    hatch: str


# From Okabe and Ito's palette, and Paul Tol's.
BEFORE = Look("#D55E00", "o", "")
BETWEEN = Look("#B87D00", "s", "////")
AFTER = Look("#0072B2", "^", "....")
OTHERS = (
    Look("#C25B95", "D", "xxxx"),
    Look("#2E97D1", "v", "\\\\\\\\"),
    Look("#555555", "P", "||||"),
    Look("#882255", "X", "----"),
    Look("#7F7F1F", "p", "oo"),
    Look("#332288", ">", "++"),
    Look("#2F8F80", "d", "//"),
)
# Once those run out, their colours and markers are paired in new ways.
_SPARE = tuple(
    Look(look.color, *OTHERS[(place + shift) % len(OTHERS)][1:])
    for shift in range(1, len(OTHERS))
    for place, look in enumerate(OTHERS)
)


def distinct_looks(own: Mapping[str, Look | None]) -> dict[str, Look]:
    """By name. Each has the same look everywhere, unless another of these has taken it."""
    looks: dict[str, Look] = {}
    for variant in sorted(own, key=lambda name: (own[name] is None, name)):
        start = zlib.crc32(variant.encode()) % len(OTHERS)
        choices = [own[variant], *OTHERS[start:], *OTHERS[:start], *_SPARE]
        looks[variant] = next((e for e in choices if e and e not in looks.values()), OTHERS[start])
    return looks
