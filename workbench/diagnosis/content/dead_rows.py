"""SQL that tells whether a row is dead, or has lost its parent, going by the columns' names."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from workbench.base.text import quoted
from workbench.diagnosis.links import Link, links_of
from workbench.diagnosis.reader import Reader, as_text

ALIVE, DEAD, ORPHANED = 0, 1, 2
_LONGEST_CHAIN, _MOST_CHAINS = 3, 4
_ENDED = "deleted removed trashed archived expired revoked stopped terminated dead stale inactive"
# Finished work is history that somebody may want, except in a queue.
_FINISHED = "completed done finished succeeded failed discarded cancelled canceled processed sent"
_QUEUE = re.compile(r"(?i)(^|_)(job|queue|outbox)(s|es)?$")
_STATUS = re.compile(r"(?i)(\w+_)?(status|state)")
_FLAG = r"(?i)(is_?|time_?|date_?)?({})(_?(at|on|date|time))?"
_NOT_SET = "0", "0.0", "-1", "", "false", "f", "no", "n", "null", "none"
_NO_DATE = "0000-00-00", "0001-01-01", "1970-01-01", "9999-12-31"
_EXPIRY = re.compile(r"(?i)expir(es|y|e|ation)(_?(at|on|date|time))?")
_WRITTEN = re.compile(r"(?i)(time_?)?(created|updated|last_?(seen|used|active))(_?(at|on))?")


class Test(NamedTuple):
    column: str
    sql: str  # gives ALIVE, DEAD or ORPHANED, or NULL if the row has no parent to look for
    links: tuple[Link, ...] = ()  # to the parent, and on from there


def tests_of(reader: Reader, table: str, links: list[Link]) -> Iterator[Test]:
    """The row is called `row`."""
    for column, is_dead in _marks(reader, table, "row"):
        yield Test(column, f"coalesce({is_dead}, {ALIVE})")
    for chain in _chains(reader, links, (table,)):
        yield Test(chain[0].column, state_through(reader, chain), chain)


def _chains(reader: Reader, links: list[Link], seen: tuple[str, ...]) -> Iterator[tuple[Link, ...]]:
    """A parent that is there may have lost its own. Beyond the first step, some will do."""
    for link in links:
        yield (link,)
        if link.parent not in seen and len(seen) < _LONGEST_CHAIN:
            above = _chains(reader, links_of(reader.schema, link.parent), (*seen, link.parent))
            owned = (chain for chain in above if chain[0].parent not in (*seen, link.parent))
            yield from ((link, *chain) for chain in islice(owned, _MOST_CHAINS))


def state_through(reader: Reader, chain: tuple[Link, ...], alias: str = "row") -> str:
    """That of the last row in the chain. NULL if it breaks off before that."""
    link, parent = chain[0], f"parent{len(chain)}"
    own = f"{alias}.{quoted(link.column)}"
    source = f"{quoted(link.parent)} AS {parent} WHERE {parent}.{quoted(link.key)} = +{own}"
    if chain[1:]:
        return f"(SELECT {state_through(reader, chain[1:], parent)} FROM {source})"
    is_dead = " OR ".join(sql for _, sql in _marks(reader, link.parent, parent)) or "0"
    state = f"SELECT coalesce({is_dead}, {ALIVE}) FROM {source}"
    has_one = f"{own} NOT IN (0, -1, '')"  # which programs write for "none"
    return f"CASE WHEN {has_one} THEN coalesce(({state}), {ORPHANED}) END"


def _marks(reader: Reader, table: str, alias: str) -> Iterator[tuple[str, str]]:
    words = (f"{_ENDED} {_FINISHED}" if _QUEUE.search(table) else _ENDED).split()
    for column in reader.columns[table]:
        own = f"{alias}.{quoted(column)}"
        if _STATUS.fullmatch(column):
            yield column, f"lower({own}) IN {tuple(words)}"
        elif re.fullmatch(_FLAG.format("|".join(words)), column):
            is_dated = f"substr({own}, 1, 10) NOT IN {_NO_DATE}"
            yield column, f"(lower({own}) NOT IN {_NOT_SET} AND {is_dated})"
        elif _EXPIRY.fullmatch(column) and (
            now := _newest(reader, table) or _file_time(reader, table, column)
        ):
            yield column, f"({_are_alike(own, now)} AND {own} < {now})"


def _newest(reader: Reader, table: str) -> str | None:
    """When a row was last written, as a literal. A copy may be examined long after that."""
    column = next(filter(_WRITTEN.fullmatch, reader.columns[table]), None)
    found = column and reader.ask(f"SELECT quote(max({quoted(column)})) FROM {quoted(table)}")
    return as_text(found[0][0]) if found else None


def _file_time(reader: Reader, table: str, expiry: str) -> str | None:
    """When the file was written, in that column's form. None if nothing in it outlasts that."""
    seconds = int(reader.source.stat().st_mtime)
    for now in (f"'{datetime.fromtimestamp(seconds, UTC):%F}'", f"{seconds}", f"{seconds}000"):
        latest = f"SELECT max({quoted(expiry)}) AS last FROM {quoted(table)}"
        if reader.number(f"SELECT {_are_alike('last', now)} AND last > {now} FROM ({latest})"):
            return now
    return None


def _are_alike(one: str, other: str) -> str:
    """In the same units: a date begins with 4 digits, seconds have 10, and milliseconds 13."""
    digits = " = ".join(f"length(CAST({each} AS INTEGER))" for each in (one, other))
    return f"(typeof({one}) = 'text') = (typeof({other}) = 'text') AND {digits}"
