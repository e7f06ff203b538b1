"""Saying what went wrong with a server: briefly, with the errors in its log, and with no secret."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

_MOST_LINES, _LONGEST_LINE, _TAIL_BYTES = 8, 240, 2**16
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# A stack frame, or a row of the QR code that holds the pairing token.
_NOISE = re.compile(r"\s*at \S|.*[█▀▄]|\W*$")
_TELLS_OF_AN_ERROR = re.compile(r"(?i)error|fail|fatal|exception|cannot|errstr|message:")
_SECRET = re.compile(r"(?i)((?:token|ticket|secret|bearer)\w*[\"']?[=: ]+[\"']?)[\w.~+/=-]{6,}")
_QUOTED = re.compile(r"\"[^\"]*\"?|'[^']*'?|`[^`]*`?")


class ServerFault(Exception):
    """The server did not do what it was asked. The message completes "the server …"."""


def patience_seconds() -> float:
    """How long a server may take over one step. Its start may take three times that."""
    return float(os.environ.get("WORKBENCH_SERVER_TIMEOUT") or 60)


def explained(fault: str, log: Path, secrets: Iterable[str], *, hide_quotes: bool) -> str:
    """Over someone's own data, whatever a message quotes could be theirs."""
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - _TAIL_BYTES, 0))
        tail = _COLOUR.sub("", file.read().decode(errors="replace"))
    lines = [line.strip() for line in tail.splitlines() if not _NOISE.match(line)]

    def safe(text: str) -> str:
        for secret in filter(None, secrets):
            text = text.replace(secret, "…")
        text = _SECRET.sub(r"\1…", text)
        return _QUOTED.sub("…", text) if hide_quotes else text

    # An error is printed with its causes after it, and they can fill many lines.
    errors = list(dict.fromkeys(filter(_TELLS_OF_AN_ERROR.search, lines)))
    ending = " | ".join(safe(line)[:_LONGEST_LINE] for line in (errors or lines)[-_MOST_LINES:])
    said = f"Its log {'says' if errors else 'ends'}: {ending}" if ending else "Its log is empty."
    return f"the server {safe(fault)[: 3 * _LONGEST_LINE]}. {said}"
