"""SQL text without its values, so that runs of one statement group together and quote no data."""

import re
from collections.abc import Callable
from functools import lru_cache
from zlib import crc32

TOKEN = re.compile(
    r"""(?P<name>"(?:[^"]|"")*"|`[^`]*`)
      | (?P<comment>--[^\n]*|/\*.*?\*/)
      | (?:\b[xX])?'(?:[^']|'')*' | \b0x[0-9a-fA-F]+\b | \b\d+(?:\.\d+)?(?:[eE][+-]?\d+)?\b
      | (?P<parameter>\?\d* | [:@$]\w+)""",
    re.VERBOSE | re.DOTALL,
)
# SQLite takes text in double quotes too. Where a value could stand, it is taken for one.
_QUOTED = r'"(?:[^"]|"")*+"'
_QUOTED_VALUES = re.compile(
    rf"""(?:[=<>|]|\b(?:LIKE|GLOB|MATCH|IS|THEN|ELSE|DEFAULT))\s*{_QUOTED}(?![.(])
      | \b(?:VALUES|IN)
        (?:\s*,?\s*\((?!\s*(?:SELECT|WITH)\b)(?:{_QUOTED}|\([^()]*\)|[^"()])*+\))+""",
    re.VERBOSE | re.IGNORECASE,
)
_VALUE_LIST = re.compile(r"\(\?(?: ?, ?\?)*\)(?: ?, ?\(\?(?: ?, ?\?)*\))*")
_LONGEST = 300
_ABBREVIATIONS = tuple(
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"\"(\w+)\"", r"\1"),
        (r"\b[a-z_]\w*\.(?=[\w\"])", ""),
        (r"\bSELECT [\w\" ]+(?:, ?[\w\" ]+?){3,}? FROM\b", "SELECT … FROM"),
        (r"\bSELECT (?:(?!SELECT |FROM ).){120,}FROM\b", "SELECT … FROM"),
        (r"^(INSERT INTO \S+) \(.*?\) VALUES .*?( ON CONFLICT|$).*", r"\1 …\2"),
        (r" SET (?:[^,]+,){3}.*? WHERE\b", " SET … WHERE"),
    )
)


@lru_cache(maxsize=2048)
def fingerprint(sql: str) -> str:
    bare = TOKEN.sub(lambda token: token["name"] or (" " if token["comment"] else "?"), sql)
    if '"' in bare:
        bare = _QUOTED_VALUES.sub(lambda place: re.sub(_QUOTED, "?", place[0]), bare)
    return _VALUE_LIST.sub("(?)", " ".join(bare.split())).strip("; ")


def without_quoted(shape: str, is_value: Callable[[str], bool]) -> str:
    def masked(token: re.Match[str]) -> str:
        return "?" if is_value(token[0][1:-1].replace('""', '"')) else token[0]

    return re.sub(_QUOTED, masked, shape)


@lru_cache(maxsize=1024)
def abbreviate(statement: str) -> str:
    """A fingerprint short enough for a sentence: no table prefixes and no long column lists."""
    for pattern, replacement in _ABBREVIATIONS:
        statement = pattern.sub(replacement, statement)
    if len(statement) <= _LONGEST:
        return statement
    mark = crc32(statement.encode(errors="replace")) % 2**16  # which keeps two long ones apart
    return f"{statement[: _LONGEST - 7]}… #{mark:04x}"
