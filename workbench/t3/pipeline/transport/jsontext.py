"""JSON whose bytes equal JavaScript's `JSON.stringify`, so that sizes carry over to T3.

The standard encoder differs in three ways: it prints floats differently, cannot encode unpaired
surrogates, and keeps integer-like keys in place where JavaScript moves them first.
"""

import json
import math
import re
from decimal import Decimal
from json.encoder import encode_basestring as _quote
from typing import Any, NoReturn

from pydantic_core import to_json

from workbench.nesting import MAX_DEPTH as MAX_DEPTH
from workbench.nesting import depth_of as depth_of
from workbench.t3.pipeline.transport import jstext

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
    return jstext.paired(text).encode("utf-8", "backslashreplace").decode()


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
