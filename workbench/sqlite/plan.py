"""What `EXPLAIN QUERY PLAN` says, as steps with named parts. SQLite gives only a line for each."""

import re
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self

Kind = Literal["scan", "search", "constant", "temporary", "subquery", "other"]

_CONSTANT = re.compile(r"SCAN (?:CONSTANT ROW|\d+ CONSTANT ROWS|\d+-ROW VALUES CLAUSE)")
_TEMPORARY = re.compile(r"(?:USE|UNION USING|EXCEPT USING|INTERSECT USING) TEMP B-TREE(?: FOR )?")
_SUBQUERY = re.compile(r"(?:CO-ROUTINE|MATERIALIZE) |(?=(?:CORRELATED )?(?:SCALAR|LIST) SUBQUERY)")
_FOR_IN = re.compile(r"USING INDEX (.*) FOR IN-OPERATOR", re.DOTALL)
_ACCESS = re.compile(
    r" USING (?:INTEGER )?PRIMARY KEY(?= \(|$)| (?P<virtual>VIRTUAL TABLE INDEX) (?=-?\d)"
    r"| USING (?P<automatic>AUTOMATIC )?(?:PARTIAL )?(?P<covering>COVERING )?INDEX(?= )"
)
_UNNAMED = re.compile(r"\((?:subquery|join)-\d+\)|SUBQUERY \d+")
_BEFORE_ALIASES = (3, 36)  # when SQLite wrote `SCAN TABLE name AS alias`


@dataclass(frozen=True)
class Step:
    text: str
    kind: Kind = "other"
    name: str = ""  # of a table or a subquery, or its alias; or what a temporary B-tree is for
    index: str = ""  # none for a table's own key, or for an automatic index
    constraints: tuple[str, ...] = ()  # such as `thread_id=?`
    is_covering: bool = False
    is_automatic: bool = False  # an index that is built, from a whole table, on every call
    is_virtual: bool = False

    @property
    def is_partial_sort(self) -> bool:
        """An index gives the first terms of the order."""
        return self.kind == "temporary" and self.name.startswith(("RIGHT PART", "LAST "))


@dataclass(frozen=True)
class QueryPlan:
    steps: tuple[Step, ...] = ()

    @classmethod
    def of(cls, lines: Iterable[str | bytes]) -> Self:
        """From the last column of each row."""
        texts = (each if isinstance(each, str) else each.decode(errors="replace") for each in lines)
        return cls(tuple(map(_step, texts)))

    @classmethod
    def explain(cls, db: sqlite3.Connection, sql: str, values: Any = ()) -> Self:
        return cls.of(row[-1] for row in db.execute(f"EXPLAIN QUERY PLAN {sql}", values))

    @property
    def lines(self) -> tuple[str, ...]:
        return tuple(step.text for step in self.steps)

    @property
    def scans(self) -> list[Step]:
        """Of stored tables. A subquery has steps of its own, and a virtual table does not say."""
        subqueries = {step.name for step in self.steps if step.kind == "subquery"}
        return [
            step
            for step in self.steps
            if step.kind == "scan"
            and not (step.is_virtual or step.name in subqueries or _UNNAMED.fullmatch(step.name))
        ]

    @property
    def sorts(self) -> list[Step]:
        """Temporary B-trees, which also serve DISTINCT and UNION."""
        return [step for step in self.steps if step.kind == "temporary"]

    @property
    def indexes(self) -> set[str]:
        return {step.index for step in self.steps if step.index}


def _step(text: str) -> Step:
    """A name is not quoted, and may hold any of these words. So only their place counts."""
    verb, _, rest = text.partition(" ")
    if _CONSTANT.fullmatch(text):
        return Step(text, "constant")
    if verb in ("SCAN", "SEARCH"):
        return _read(text, "scan" if verb == "SCAN" else "search", rest.removesuffix(" LEFT-JOIN"))
    if found := _TEMPORARY.match(text):
        return Step(text, "temporary", text[found.end() :])
    if found := _SUBQUERY.match(text):
        return Step(text, "subquery", text[found.end() :])
    found = _FOR_IN.fullmatch(text)
    return Step(text, index=found[1] if found else "")


def _read(text: str, kind: Kind, rest: str) -> Step:
    accesses = list(_ACCESS.finditer(rest))
    if not accesses:
        return Step(text, kind, _source(rest))
    access = accesses[-1]
    name, index = _source(rest[: access.start()]), rest[access.end() :]
    if access["virtual"]:
        return Step(text, kind, name, is_virtual=True)
    constraints: tuple[str, ...] = ()
    if kind == "search" and index.endswith(("?)", "?))")):
        index, _, terms = index[:-1].partition(" (")
        constraints = tuple(terms.split(" AND "))
    return Step(
        text,
        kind,
        name,
        index[1:],
        constraints,
        bool(access["covering"]),
        bool(access["automatic"]),
    )


def _source(name: str) -> str:
    if sqlite3.sqlite_version_info < _BEFORE_ALIASES:
        return name.removeprefix("TABLE ").rpartition(" AS ")[2]
    return name.removesuffix(" EXISTS")  # a subquery that was made a join
