"""The little that tuning reads out of SQL's text. SQLite's planner is asked about the rest."""

import re
import sqlite3
from contextlib import closing
from functools import cache

from workbench.probes.sqlite.fingerprint import TOKEN
from workbench.text import quoted

NAME = r"""(?:[^\W\d]\w*|"(?:[^"]|"")+"|`[^`]+`|\[[^\]]+\])"""
QUALIFIED = rf"(?:{NAME}\s*\.\s*)?({NAME})"  # captures the name, less its schema or table
_INDEX = re.compile(
    rf"\s*(CREATE|CREATE\s+UNIQUE|DROP)\s+INDEX\s*(?:IF\s+(?:NOT\s+)?EXISTS\s*)?{QUALIFIED}"
    rf"(?:\s*ON\s*({NAME}))?",
    re.IGNORECASE,
)
_PRAGMA = re.compile(rf"\s*PRAGMA\s+{QUALIFIED}\s*([=(])?", re.IGNORECASE)
_WRITTEN = re.compile(
    rf"(?:^|^WITH\b.*?\) ?)(?:(?:INSERT|REPLACE)(?: OR \w+)? INTO|UPDATE(?: OR \w+)?|DELETE FROM)"
    rf" ?{QUALIFIED}",
    re.IGNORECASE,
)


def without_comments(sql: str) -> str:
    return TOKEN.sub(lambda token: " " if token["comment"] else token[0], sql)


def unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith(('"', "`", "[")) else name


@cache
def identifier(name: str) -> str:
    """Bare wherever SQLite takes it so, since people paste it into their schema."""
    if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        with closing(sqlite3.connect(":memory:")) as db:
            try:
                if db.execute(f'SELECT {name} FROM (SELECT 7 AS "{name}")').fetchone() == (7,):
                    return name
            except sqlite3.Error:
                pass
    return quoted(name)


def verb_of(sql: str) -> str:
    word = re.match(r"\s*(\w*)", sql)
    return word[1].upper() if word else ""


def index_in(sql: str) -> tuple[str, str, str]:
    """`CREATE`, `CREATE UNIQUE` or `DROP`, the index and its table. Empty for other statements."""
    if not (found := _INDEX.match(sql)):
        return "", "", ""
    verb, name, table = found.groups()
    return " ".join(verb.upper().split()), unquoted(name).lower(), unquoted(table or "").lower()


def pragma_set_by(sql: str) -> str:
    found = _PRAGMA.match(sql)
    return unquoted(found[1]).lower() if found and found[2] else ""


def table_written_by(shape: str) -> str:
    found = _WRITTEN.match(shape)
    return unquoted(found[1]) if found else ""


def mentions(shape: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", shape, re.IGNORECASE))
