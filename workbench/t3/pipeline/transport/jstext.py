"""JavaScript's strings, where they differ from Python's: UTF-16 units and what counts as space."""

import re

WHITESPACE = (
    "\t\n\v\f\r \u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)
WHITESPACE_RUN = re.compile(f"[{WHITESPACE}]+")


def trim(text: str) -> str:
    return text.strip(WHITESPACE)


def _units(text: str) -> bytes:
    return text.encode("utf-16-le", "surrogatepass")


def length(text: str) -> int:
    return len(text) if text.isascii() else len(_units(text)) // 2


def prefix(text: str, units: int) -> str:
    """The first `units` UTF-16 units, which may end in half an emoji."""
    return _units(text[:units])[: 2 * units].decode("utf-16-le", "surrogatepass")


def paired(text: str) -> str:
    """Join surrogates that concatenation made adjacent: JavaScript reads them as one character."""
    return _units(text).decode("utf-16-le", "surrogatepass")


def well_formed(text: str) -> str:
    """Replace each unpaired surrogate with U+FFFD, as Node does when it stores text."""
    return _units(text).decode("utf-16-le", "replace")
