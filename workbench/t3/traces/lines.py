"""A trace file as lines of JSON, gzipped or not."""

import gzip
import json
from collections.abc import Iterator
from io import BufferedIOBase, BufferedReader
from typing import Any

SERVER_SPAN, CLIENT_SPAN = "effect-span", "otlp-span"
_GZIP = b"\x1f\x8b"
_LONGEST_LINE = 10 * 2**20  # T3 drops a record that is larger than one of its files


def unzipped(file: BufferedReader) -> BufferedIOBase:
    return gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file


def lines_of(stream: BufferedIOBase) -> Iterator[bytes]:
    """Of a line that is too long, only the start is kept, which then fails to parse."""
    while line := stream.readline(_LONGEST_LINE):
        yield line
        while len(line) == _LONGEST_LINE and not line.endswith(b"\n"):
            line = stream.readline(_LONGEST_LINE)


def record_of(line: bytes) -> dict[str, Any] | None:
    """None unless the line is a JSON object."""
    try:
        record = json.loads(line.decode(errors="replace").lstrip("\ufeff"))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
