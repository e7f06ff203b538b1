"""Which files make one trace, and their lines."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import Any

from workbench.base.errors import InputError
from workbench.base.text import printable, some
from workbench.sqlite.files import first_bytes, is_open_here

SERVER_SPAN, _CLIENT_SPAN = "effect-span", "otlp-span"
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


# Which files make one trace. T3 renames a full file to NAME.1, that one to NAME.2, and so on.

_CURRENT = "server.trace.ndjson"
_ROTATED = re.compile(r"(?P<base>.*?)(?:\.(?P<age>\d{1,3}))?(?:\.gz)?", re.DOTALL)
_SQLITE = b"SQLite format 3\0", b"\x37\x7f\x06"  # a database or its WAL may store spans as text
_HEAD_BYTES, _MOST_NAMED = 2**20, 5


def is_trace(path: Path) -> bool:
    """By its content. True also of a folder that holds one."""
    try:
        if path.is_dir():
            return any(map(_starts_with_spans, path.iterdir()))
        if _starts_with_spans(path):
            return True
        # Just after a rotation, the current file may hold no whole line yet.
        is_new = path.is_file() and b'{"type":"effect-span"'.startswith(_head(path).strip()[:21])
        return is_new and any(map(_starts_with_spans, _family(path)))
    except (OSError, EOFError, zlib.error):
        return False


def files_of(path: Path) -> list[Path]:
    """The whole set, from any one of its files or from their folder. The oldest comes first."""
    try:
        path.stat()
        return _family(_chosen_in(path) if path.is_dir() else path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def missing_ages(files: list[Path]) -> list[int]:
    """The rotation numbers up to the oldest file's that no file has. The current file is 0."""
    ages = {_parts(each)[1] for each in files}
    return sorted(set(range(max(ages))) - ages)


def _chosen_in(folder: Path) -> Path:
    sets = {_parts(each)[0]: each for each in folder.iterdir() if _starts_with_spans(each)}
    if _CURRENT in sets or len(sets) == 1:
        return sets.get(_CURRENT) or sets.popitem()[1]
    if not sets:
        raise InputError(f"{folder}: no file in this folder is a T3 trace")
    names = printable(some(sorted(sets), _MOST_NAMED))
    raise InputError(f"{folder}: holds several traces; name one of them: {names}")


def _family(path: Path) -> list[Path]:
    base = _parts(path)[0]
    found = {each for each in path.parent.iterdir() if _parts(each)[0] == base and each.is_file()}
    return sorted(found | {path}, key=lambda each: (-_parts(each)[1], each.name))


def _parts(path: Path) -> tuple[str, int]:
    parts = _ROTATED.fullmatch(path.name)
    assert parts is not None
    return parts["base"], int(parts["age"] or 0)


def _starts_with_spans(path: Path) -> bool:
    try:
        head = _head(path) if path.is_file() else b""
    except (OSError, EOFError, zlib.error):
        return False
    records = (record_of(line) or {} for line in head.split(b"\n") if b'-span"' in line)
    kinds = (record.get("type") for record in records)
    return not head.startswith(_SQLITE) and any(k in (SERVER_SPAN, _CLIENT_SPAN) for k in kinds)


def _head(path: Path) -> bytes:
    if is_open_here(path):  # perhaps a database or its -shm, whose locks `open` would drop
        return first_bytes(path, _HEAD_BYTES)
    head = b""
    with path.open("rb") as file:
        stream = unzipped(file)
        try:
            while len(head) < _HEAD_BYTES and (more := stream.read1(2**16)):
                head += more
        except (OSError, EOFError, zlib.error):
            if not head:
                raise
    return head
