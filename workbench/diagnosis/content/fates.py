"""SQL that tells whether a row is dead, or has lost its parent, going by the columns' names."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from workbench.diagnosis.catalog import Link
from workbench.diagnosis.reader import Reader, as_text
from workbench.text import quoted

ALIVE, DEAD, ORPHANED = 0, 1, 2
# Finished work, such as "completed", is history that somebody may want.
_ENDED = "deleted removed trashed archived expired revoked stopped terminated dead stale inactive"
_STATUS = re.compile(r"(?i)(\w+_)?(status|state)")
_FLAG = re.compile(rf"(?i)(is_?|time_?|date_?)?({_ENDED.replace(' ', '|')})(_?(at|on|date|time))?")
_EXPIRY = re.compile(r"(?i)expir(es|y|e|ation)(_?(at|on|date|time))?")
_WRITTEN = re.compile(r"(?i)(time_?)?(created|updated|last_?(seen|used|active))(_?(at|on))?")


class Test(NamedTuple):
    column: str
    sql: str  # gives ALIVE, DEAD or ORPHANED, or NULL if the row has no parent to look for
    link: Link | None = None


def tests_of(reader: Reader, table: str, links: list[Link]) -> Iterator[Test]:
    """The row is called `row`."""
    for column, is_dead in _marks(reader, table, "row"):
        yield Test(column, f"coalesce({is_dead}, {ALIVE})")
    for link in links:
        own = f"row.{quoted(link.column)}"
        is_dead = " OR ".join(sql for _, sql in _marks(reader, link.parent, "parent")) or "0"
        parent = f"""SELECT coalesce({is_dead}, {ALIVE}) FROM {quoted(link.parent)} AS parent
            WHERE parent.{quoted(link.key)} = +{own}"""
        has_one = f"{own} NOT IN (0, -1, '')"  # which programs write for "none"
        yield Test(
            link.column, f"CASE WHEN {has_one} THEN coalesce(({parent}), {ORPHANED}) END", link
        )


def _marks(reader: Reader, table: str, alias: str) -> Iterator[tuple[str, str]]:
    columns = reader.columns[table]
    for column in columns:
        own = f"{alias}.{quoted(column)}"
        if _STATUS.fullmatch(column):
            yield column, f"lower({own}) IN {tuple(_ENDED.split())}"
        elif _FLAG.fullmatch(column):
            yield column, f"lower({own}) NOT IN ('0', '0.0', '', 'false', 'f', 'no', 'n')"
        elif _EXPIRY.fullmatch(column) and (now := _newest(reader, table)):
            # An expiry in other units than the time of writing would look far older.
            is_alike = f"typeof({own}) = typeof({now}) AND length({own}) = length({now})"
            yield column, f"({is_alike} AND {own} < {now})"


def _newest(reader: Reader, table: str) -> str | None:
    """When a row was last written, as a literal. A copy may be examined long after that."""
    column = next(filter(_WRITTEN.fullmatch, reader.columns[table]), None)
    found = column and reader.ask(f"SELECT quote(max({quoted(column)})) FROM {quoted(table)}")
    return as_text(found[0][0]) if found else None
