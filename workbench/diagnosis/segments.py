"""How much of a full-text index is dead, found by merging a scratch copy of its segments."""

import re
import sqlite3
from contextlib import closing, suppress
from typing import NamedTuple

from workbench.base.text import quoted
from workbench.diagnosis.reader import Reader
from workbench.diagnosis.storage import Storage
from workbench.sqlite.full_text import FullTextIndex

_ALWAYS_MERGED_BYTES, _MOST_MERGED_BYTES = 16e6, 256e6
_USUAL_WORD_BYTES, _MOST_WORD_BYTES = 4, 16  # in an index, for each word of the text
_VARINT = re.compile(rb"[\x80-\xff]*[\0-\x7f]")


class Segments(NamedTuple):
    full_text: FullTextIndex
    bytes: int
    dead_bytes: int | None  # None if that is unknown
    is_calculated: bool = False


def weigh_segments(
    reader: Reader, storage: Storage, index: FullTextIndex, *, full: bool
) -> Segments:
    """Merging takes time, so a large index must first look too large for its words."""
    size = sum(storage.by_name[name].size for name in index.segment_tables)
    words = _live_words(reader, index)
    is_suspect = words is None or size > _USUAL_WORD_BYTES * words
    most = _MOST_MERGED_BYTES if is_suspect and not reader.in_use else _ALWAYS_MERGED_BYTES
    if size <= most or (full and not reader.in_use):
        with suppress(sqlite3.Error):
            return Segments(index, size, round(size * _dead_share(reader, index)))
    if words is not None and size > 2 * _MOST_WORD_BYTES * words:
        return Segments(index, size, size - _MOST_WORD_BYTES * words, is_calculated=True)
    return Segments(index, size, None)


def _live_words(reader: Reader, index: FullTextIndex) -> int | None:
    """From the totals that ranking uses, which FTS3 lacks. A prefix index holds each word again."""
    if index.is_fts5:
        query = f"SELECT block FROM {quoted(f'{index.name}_data')} WHERE id = 1"
    else:
        query = f"SELECT value FROM {quoted(f'{index.name}_stat')} WHERE id = 0"
    if not (found := reader.ask(query)) or not isinstance(found[0][0], bytes):
        return None
    numbers = [
        sum((byte & 127) << 7 * n for n, byte in enumerate(each[::-1] if index.is_fts5 else each))
        for each in _VARINT.findall(found[0][0])
    ]
    by_column = numbers[1:] if index.is_fts5 else numbers[1:-1]
    return sum(by_column) * (1 + len(re.findall(r"\d+", index.option("prefix"))))


def _dead_share(reader: Reader, index: FullTextIndex) -> float:
    tables = [quoted(name) for name in index.segment_tables]
    if index.is_fts5:
        weigh = f"SELECT total(length(block)) FROM {tables[0]}"
    else:
        weigh = f"SELECT total(length(block)) + (SELECT total(length(root)) FROM {tables[1]})"
        weigh += f" FROM {tables[0]}"
    with closing(sqlite3.connect("")) as scratch:  # a temporary file, which SQLite deletes
        scratch.execute(index.without_tokenizer())
        for name, table in zip(index.segment_tables, tables, strict=True):
            marks = ", ".join("?" * len(reader.columns[name]))
            rows = reader.stream(f"SELECT * FROM {table}")
            scratch.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({marks})", rows)
        scratch.commit()
        before: float = scratch.execute(weigh).fetchone()[0]
        scratch.execute(index.command("optimize"))
        after: float = scratch.execute(weigh).fetchone()[0]
    return max(1 - after / before, 0) if before else 0
