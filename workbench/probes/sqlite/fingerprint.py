"""SQL text without its values, so that runs of one statement group together and quote no data."""

import re
from functools import lru_cache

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
_ABBREVIATIONS = tuple(
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"\"(\w+)\"", r"\1"),
        (r"\b[a-z_]\w*\.(?=[\w\"])", ""),
        (r"\bSELECT [\w\" ]+(?:, ?[\w\" ]+?){3,}? FROM\b", "SELECT … FROM"),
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


def abbreviate(statement: str) -> str:
    """A fingerprint short enough for a sentence: no table prefixes and no long column lists."""
    for pattern, replacement in _ABBREVIATIONS:
        statement = pattern.sub(replacement, statement)
    return statement
