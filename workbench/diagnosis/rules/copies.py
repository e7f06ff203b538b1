"""The same values in two tables: in columns, inside JSON, or as whole rows."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import combinations
from typing import NamedTuple

from workbench.base.text import quoted
from workbench.diagnosis.content.json_paths import Path
from workbench.diagnosis.content.profile import Profile
from workbench.diagnosis.facts import FileFacts
from workbench.diagnosis.finding import Evidence, Finding, grade, sizeable
from workbench.diagnosis.tables import THEN_SHRINK, field_name, part, place

_LEAST_SHARE, _MOST_FIELDS, _WIDEST_ROW = 0.08, 6, 100
_SHORTEST, _FEWEST_MATCHES = 48, 5  # a shorter value may well be a key
_SOUGHT_ROWS, _SEARCHED_ROWS, _READ_BYTES = 1000, 50_000, 24e6


class _Field(NamedTuple):
    table: str
    column: str  # empty for the whole row
    path: Path
    sql: str
    bytes: float


def copied_values(facts: FileFacts) -> Iterator[Finding]:
    fields = [each for profile in facts.judged_profiles() for each in _fields(facts, profile)]
    fields = sorted(fields, key=lambda each: -each.bytes)[:_MOST_FIELDS]

    @cache
    def marks(field: _Field, most_rows: int, runs: int) -> list[tuple[int, int]]:
        """Each value's length, and a digest of its two ends."""
        profile = facts.profiles[field.table]
        wanted = min(most_rows, round(_READ_BYTES * profile.rows / profile.bytes) + 1)
        value = f"CAST({field.sql} AS BLOB)"
        columns = f"length({value}), substr({value}, 1, 200), substr({value}, -100)"
        rows = facts.reader.spread(field.table, columns, profile.rows, wanted, runs)
        return [(row[0] or 0, hash(row)) for row in rows]

    worst: dict[frozenset[str], Finding] = {}
    for larger, smaller in combinations(fields, 2):
        if larger.table == smaller.table or bool(larger.column) != bool(smaller.column):
            continue
        sought = Counter(marks(smaller, _SOUGHT_ROWS, _SOUGHT_ROWS))
        searched = Counter(marks(larger, _SEARCHED_ROWS, 50))
        shortest = _SHORTEST if smaller.column else 1
        both = [each for each in sought if each in searched and each[0] >= shortest]
        if len(both) < _FEWEST_MATCHES:
            continue
        # A value that was met once stands for others in the rows that were not searched.
        scale = facts.profiles[larger.table].rows / searched.total()
        found = sum(m[0] * sought[m] * (scale if searched[m] == 1 else 1) for m in both)
        fraction = min(found / sum(each[0] for each in sought.elements()), 1)
        finding, pair = _finding(facts, smaller, larger, fraction), {larger.table, smaller.table}
        known = worst.setdefault(frozenset(pair), finding)
        worst[frozenset(pair)] = max(known, finding, key=lambda each: each.weight)
    yield from worst.values()


def _fields(facts: FileFacts, profile: Profile) -> Iterator[_Field]:
    table, columns = profile.tree.name, facts.reader.columns
    found = []
    for name, column in profile.columns.items():
        found.append(_Field(table, name, (), quoted(name), profile.tree.column_bytes[name]))
        text = f"CAST({quoted(name)} AS TEXT)"
        for path, size in column.paths.items():
            if path and all(re.fullmatch(r"[\w-]+", step) for step in path):
                sql = f"iif(json_valid({text}), json_extract({text}, '$.{'.'.join(path)}'), NULL)"
                found.append(_Field(table, name, path, sql, size))
    if len(own := columns[table]) <= _WIDEST_ROW and list(columns.values()).count(own) > 1:
        values = (name for name in own if name != facts.reader.rowid_column(table))
        row = " || ".join(f"quote(substr({quoted(name)}, 1, 200))" for name in values) or "NULL"
        found.append(_Field(table, "", (), row, profile.tree.size))
    return (each for each in found if profile.bytes and facts.share(each.bytes) >= _LEAST_SHARE)


def _finding(facts: FileFacts, copy: _Field, other: _Field, fraction: float) -> Finding:
    def where(field: _Field) -> tuple[Evidence, str]:
        if not field.column:
            return Evidence(table=facts.tree(field.table)), f"the rows of {facts.tree(field.table)}"
        evidence = place(facts, facts.profiles[field.table], field.column, field.path)
        return evidence, field_name(evidence)

    (evidence, name), (also, other_name) = where(copy), where(other)
    share = facts.share(size := fraction * copy.bytes)
    evidence |= Evidence(bytes=round(size), tables=[evidence["table"], also["table"]])
    return Finding(
        "copied-values",
        f"About {fraction:.0%} of {name} is also stored in {other_name}. The second copy takes "
        f"{part(facts, size)}.",
        evidence | Evidence(also_in=other_name),
        "Keep each value in one of the tables, and have the other refer to that row. If nothing "
        f"reads one of the copies, drop it. {THEN_SHRINK}",
        # Ahead of a finding that says only that one of the copies is large.
        min(1.3 * share, 1) * grade(share, 0.1, 0.2) * sizeable(size),
    )


RULES = (copied_values,)
