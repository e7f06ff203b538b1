"""Strings and JSON as JavaScript has them, so that sizes carry over to T3."""

import json
import math
import re
from decimal import Decimal
from json.encoder import encode_basestring as _quote
from typing import Any, NoReturn

from pydantic_core import to_json

from workbench.base.files import MAX_DEPTH, depth_of

# JavaScript's strings, where they differ from Python's: UTF-16 units and what counts as space.

WHITESPACE = (
    "\t\n\v\f\r \u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)
WHITESPACE_RUN = re.compile(f"[{WHITESPACE}]+")


def trim(text: str) -> str:
    return text.strip(WHITESPACE)


def _units(text: str) -> bytes:
    return text.encode("utf-16-le", "surrogatepass")


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(_units(text)) // 2


def utf16_prefix(text: str, units: int) -> str:
    """The first `units` UTF-16 units, which may end in half an emoji."""
    return _units(text[:units])[: 2 * units].decode("utf-16-le", "surrogatepass")


def paired(text: str) -> str:
    """Join surrogates that concatenation made adjacent: JavaScript reads them as one character."""
    return _units(text).decode("utf-16-le", "surrogatepass")


def well_formed(text: str) -> str:
    """Replace each unpaired surrogate with U+FFFD, as Node does when it stores text."""
    return _units(text).decode("utf-16-le", "replace")


# JSON whose bytes equal JavaScript's `JSON.stringify`, so that sizes carry over to T3.
#
# The standard encoder differs in three ways: it prints floats differently, cannot encode unpaired
# surrogates, and keeps integer-like keys in place where JavaScript moves them first.

Json = dict[str, Any]

MAX_SAFE_INTEGER = 2**53
_LONG = 200
_ARRAY_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_MAX_ARRAY_INDEX = 2**32 - 2
_TOO_DEEP = f"JSON is nested more than {MAX_DEPTH} deep"


def stringify(value: object) -> str:
    text = _write(value)
    if text.isascii():
        return text
    return paired(text).encode("utf-8", "backslashreplace").decode()


def encode(value: object) -> bytes:
    return stringify(value).encode()


def parse(text: str) -> Any:
    """Parse JSON from outside. A `ValueError` says what is wrong without quoting the text."""
    try:
        value = DECODER.decode(text)
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at").removesuffix(" starting")
        raise ValueError(f"invalid JSON at character {error.pos + 1}: {reason}") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if text.count("{") + text.count("[") > MAX_DEPTH and depth_of(value) > MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    return value


def _write(value: object) -> str:
    if isinstance(value, str):
        # pydantic's encoder is five times as fast on long text, but refuses unpaired surrogates.
        return to_json(value).decode() if len(value) > _LONG and value.isascii() else _quote(value)
    if value is None:
        return "null"
    if isinstance(value, dict):
        # ":" follows "9", so most objects skip the search for integer-like keys.
        keys = sorted(value, key=_key_rank) if value and min(value) < ":" else value
        return "{" + ",".join([f"{_quote(key)}:{_write(value[key])}" for key in keys]) + "}"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value) if abs(value) <= MAX_SAFE_INTEGER else _number(float(str(value)))
    if isinstance(value, list | tuple):
        return "[" + ",".join([_write(item) for item in value]) + "]"
    if isinstance(value, float):
        return _number(value)
    raise TypeError(f"{type(value).__name__} is not JSON")


def _key_rank(key: str) -> float:
    is_index = _ARRAY_INDEX.fullmatch(key) and int(key) <= _MAX_ARRAY_INDEX
    return int(key) if is_index else math.inf


def _number(value: float) -> str:
    if not math.isfinite(value):
        return "null"
    if value == 0:
        return "0"
    digits = Decimal(repr(value)).normalize()
    return format(digits, "f" if 1e-6 <= abs(value) < 1e21 else "e")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"invalid JSON: {name} is not a number")


DECODER = json.JSONDecoder(parse_constant=_refuse_constant)
