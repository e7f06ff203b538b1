"""Files that people bring in place of a database or a log, told apart by how they begin."""

import gzip
import json
import re
import zlib
from pathlib import Path

from workbench.sqlite.text import opening, verb_of

_SAMPLE_BYTES = 2**16
_WHAT_WE_TAKE = (
    "give the SQLite file itself, or a JSON Lines log with one event to a line, gzipped or not"
)
_UNPACK = "unpack it, and give the SQLite file or the JSON Lines log inside"
_BESIDE = "give the database that lies beside it, and leave this file where it is"
_BY_BYTES = {
    rb"PK\x03\x04": ("a zip archive", _UNPACK),
    rb".{257}ustar": ("a tar archive", _UNPACK),
    rb"\x28\xb5\x2f\xfd|\xfd7zXZ\x00|BZh[1-9]1AY|7z\xbc\xaf": (
        "zstd, xz, bzip2 or 7z data",
        _UNPACK,
    ),
    rb"\x37\x7f\x06[\x82\x83]": ("SQLite's write-ahead log", _BESIDE),
    rb"\x18\xe2\x2d\x00": ("the index of SQLite's write-ahead log", _BESIDE),
    rb"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7": ("SQLite's rollback journal", _BESIDE),
}
_LOAD = f"load it with `sqlite3 NEW.sqlite < FILE`, or {_WHAT_WE_TAKE}"
_ROW_AS_JSON = r'\{[^{\n]*"(event_id|stream_id|event_type|payload_json)"\s*:'
_BY_TEXT = {
    r"\[\s*\{": ("one JSON array, as `sqlite3 -json` writes it", _WHAT_WE_TAKE),
    _ROW_AS_JSON: ("a table's rows exported as JSON", _WHAT_WE_TAKE),
    r"\{\s*\n\s+\"": ("JSON that is indented over many lines", _WHAT_WE_TAKE),
    r"(?i)<(tr|table|html|!doctype|\?xml)\b": ("HTML or XML", _WHAT_WE_TAKE),
    r"[+┌╭][-─]{2}|\| .*\|\s*\n|[\w ]++\r?\n-+  +-|\w+ = |\d+  +\S": (
        "a table as `sqlite3` prints it",
        _WHAT_WE_TAKE,
    ),
    r"""(sep=.\s*)?(["']?+[\w .-]*+["']?[,;|\t\x1f])+["']?[\w{]""": (
        "CSV, or a similar export of a table's rows",
        _WHAT_WE_TAKE,
    ),
}
# A log that was cut at its head begins with anything, and goes on with whole objects.
_LATER_OBJECT = re.compile(rf'\n(?!{_ROW_AS_JSON})\{{".*\}}\s*\n')


def mistaken_for_a_log(path: Path, *, gzipped: bool) -> str | None:
    """What it looks like and what to give instead, or None if it may well be a log."""
    try:
        with gzip.open(path) if gzipped else path.open("rb") as file:
            start = file.read(_SAMPLE_BYTES)
    except (EOFError, gzip.BadGzipFile, zlib.error):  # the log's reader says at which line
        return None
    text = start.decode(json.detect_encoding(start), "replace").lstrip()
    found = [each for begins, each in _BY_BYTES.items() if re.match(begins, start, re.DOTALL)]
    if not _LATER_OBJECT.search(text):
        if verb_of(text) in ("PRAGMA", "BEGIN", "CREATE", "INSERT") and opening(text, 2)[1] != ",":
            found.append(("SQL, as `sqlite3 .dump` writes it", _LOAD))
        found += [each for begins, each in _BY_TEXT.items() if re.match(begins, text[:4096])]
    return next((f"this looks like {what}; {advice}" for what, advice in found), None)
