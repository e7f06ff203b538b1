"""A history cursor: the oldest row that a client has been sent."""

import base64
from typing import NamedTuple

from workbench.t3.pipeline.refusals import Refusal
from workbench.t3.pipeline.transport.jsontext import Json, encode, parse
from workbench.t3.pipeline.transport.shapes import record_decoder

_LONGEST = 4096
_decode = record_decoder({"v": int, "seq": int, "st": str, "si": str, "p": int})


class InvalidHistoryCursor(Refusal):
    pass


class Cursor(NamedTuple):
    anchor: tuple[str, str]
    position: int


def cursor_at(row: Json, sequence: int) -> str:
    place = {"st": row["sourceThreadId"], "si": row["sourceItemId"], "p": row["position"]}
    return base64.urlsafe_b64encode(encode({"v": 1, "seq": sequence, **place})).decode().rstrip("=")


def read_cursor(text: str) -> Cursor:
    try:
        padded = text + "=" * (-len(text) % 4) if len(text) <= _LONGEST else ""
        found = _decode(parse(base64.b64decode(padded, b"-_", validate=True).decode()))
    except ValueError:
        raise InvalidHistoryCursor("the cursor cannot be decoded") from None
    if found["v"] != 1 or min(found["seq"], found["p"]) < 0 or not (found["st"] and found["si"]):
        raise InvalidHistoryCursor("the cursor is of another version, or names no row")
    return Cursor((found["st"], found["si"]), found["p"])
