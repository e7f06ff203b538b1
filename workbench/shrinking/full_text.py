"""Merging a copy's full-text indexes, and asking them what searches find."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from workbench.base.text import quoted
from workbench.shrinking.connections import error_name, is_unsupported, reading, writing
from workbench.shrinking.verifying import Digest, digest_query
from workbench.sqlite.full_text import FullTextIndex, full_text_indexes
from workbench.sqlite.schema import read_schema

_SEARCHED_WORDS, _SEARCHED_PREFIXES = 100, 5
EVERY_WORD = ""  # in the place of a search: the counts of every word
Answers = dict[str, Digest]  # by search


def unmerged_indexes(path: Path) -> Iterator[tuple[FullTextIndex, Answers | None]]:
    """Those that merging may shrink, each with its `answers`."""
    with reading(path, "Opening") as db:
        found = [each for each in full_text_indexes(read_schema(db)) if _is_unmerged(db, each)]
    return ((index, answers(path, index)) for index in found)


def _is_unmerged(db: sqlite3.Connection, index: FullTextIndex) -> bool:
    segments = "DISTINCT segid" if index.is_fts5 else "*"
    query = f"SELECT count({segments}) > 1 FROM {quoted(index.segment_tables[1])}"
    return bool(db.execute(query).fetchone()[0] or index.option("contentless_delete"))


def merge(path: Path, indexes: Iterable[FullTextIndex]) -> None:
    with writing(path, "Merging full-text indexes") as db:
        for index in indexes:
            try:
                db.execute(index.command("optimize"))
            except sqlite3.Error as error:
                if not is_unsupported(error):
                    raise


def answers(path: Path, index: FullTextIndex, asked: Iterable[str] = ()) -> Answers | None:
    """To what was `asked` of its source, or else to searches of our choice. None if unreadable."""
    name = quoted(index.name)
    if index.is_fts5:
        words, found = f"fts5vocab(main, {name}, col)", f"rowid, bm25({name})"
    else:
        words, found = f"fts4aux(main, {name})", f"rowid, matchinfo({name}, 'pcx')"
    search = f"SELECT {found} FROM main.{name} WHERE {name} MATCH ?"
    with reading(path, "Searching") as db:
        try:
            db.execute(f"CREATE VIRTUAL TABLE temp.workbench_words USING {words}")
            counts = digest_query(db, "SELECT * FROM temp.workbench_words")
            phrases = filter(None, asked or _phrases(db, counts.rows, index))
            said = {phrase: digest_query(db, search, phrase) for phrase in phrases}
        except sqlite3.DatabaseError as error:
            if is_unsupported(error) or error_name(error).startswith("SQLITE_CORRUPT"):
                return None
            raise
    # fts4aux counts deleted rows too, where an index is in descending order.
    return said if index.option("order").lower() == "desc" else said | {EVERY_WORD: counts}


def _phrases(db: sqlite3.Connection, rows: int, index: FullTextIndex) -> list[str]:
    """Words from all over the index, and the beginnings of a few."""
    terms = db.execute("SELECT CAST(term AS BLOB) FROM temp.workbench_words")
    chosen = islice(terms, 0, None, rows // _SEARCHED_WORDS + 1)
    words = [word for (term,) in chosen if (word := term.decode(errors="replace")).isalnum()]
    prefix = '"{}" *' if index.is_fts5 else '"{}*"'
    starts = [prefix.format(word[:3]) for word in words[:: _SEARCHED_WORDS // _SEARCHED_PREFIXES]]
    return ["a", *(f'"{word}"' for word in words), *starts]
