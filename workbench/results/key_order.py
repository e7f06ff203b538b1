"""How far SQLite's counters move when only the order of keys does, as with UUIDs.

The same statements over the same rows take other steps in three ways:

- A search of an index compares one entry past its last match, unless the index ends there.
- `ORDER BY … LIMIT` keeps the best rows so far, and how often it replaces one is chance.
- Pages split elsewhere, and a search's matches may lie on one page or on two.

So each statement gets an allowance of its own, and a large suite hides nothing in a small one.
"""

import math
from collections.abc import Mapping

from workbench.results.row import OTHER_CAUSES, Row
from workbench.sqlite.text import tokens, verb_of

_METRICS = ("vm_steps", "pages_touched")
# The least that a search costs. In a loop: the next outer row, its key's column and affinity, the
# seek and the comparison, and for a match its use, the next entry and the comparison that ends it.
_STEPS_PER_SEARCH = 8
_PAGES_PER_SPLIT = 8  # the page, its neighbours and its parent, read and written
# Of a sum of independent moves, whose spread grows as the root of their number.
_STANDARD_DEVIATIONS = 3
# These search once for each row or value. So does a change of rows, for each foreign key.
_REPEATED_SEARCH = {"JOIN", "IN", "OR", "EXISTS", "UNION", "EXCEPT", "INTERSECT"}
_CHANGES_ROWS = {"UPDATE", "DELETE", "REPLACE"}


def change_beyond_key_order(old: Row, new: Row, calls: Row | None) -> float:
    """The change in value, less that of each statement which stayed within its allowance.

    `calls` is the row of statements at the same point. A built-in study fixes its keys, or
    declares a tolerance.
    """
    change = (new.value or 0) - (old.value or 0)
    if new.metric not in _METRICS or new.subject or not (old.causes and new.causes):
        return change
    shared = (old.causes.keys() & new.causes.keys()) - {OTHER_CAUSES}
    moves = {name: new.causes[name] - old.causes[name] for name in shared}
    real = sum(
        move
        for name, move in moves.items()
        if move and (plan_changed(old, new, name) or abs(move) > _allowance(old, name, calls))
    )
    # The others were cut off, or have another name now, as a table with a random name does.
    rest = change - sum(moves.values())
    allowed = min(
        math.hypot(*(_allowance(row, name, calls) for name in row.causes.keys() - shared))
        for row in (old, new)
    )
    return real + (rest if abs(rest) > allowed else 0)


def plan_changed(old: Row, new: Row, statement: str) -> bool:
    plans = old.plans.get(statement), new.plans.get(statement)
    return all(plans) and plans[0] != plans[1]


def _allowance(row: Row, statement: str, counts: Row | None) -> float:
    cost, verb = row.causes[statement], verb_of(statement)
    if cost <= 0 or not (verb or statement == OTHER_CAUSES):
        return 0
    known: Mapping[str, float] = counts.causes if counts and verb else {}
    is_pages = row.metric == "pages_touched"
    calls = max(known.get(statement, cost if is_pages else cost / _STEPS_PER_SEARCH), 1)
    if not verb:
        return _STANDARD_DEVIATIONS * math.sqrt(calls)
    syntax = [token.syntax for token in tokens(statement)]
    if is_pages:
        writes = not {"INSERT", *_CHANGES_ROWS}.isdisjoint(syntax)
        splits = _STANDARD_DEVIATIONS * math.sqrt(calls) if writes else 0
        return min(calls, cost / 2) + _PAGES_PER_SPLIT * splits
    plan = row.plans.get(statement, ())
    repeats = (
        not (_REPEATED_SEARCH | _CHANGES_ROWS).isdisjoint(syntax)
        or syntax.count("FROM") > 1
        or ("FROM" in syntax and "," in syntax[syntax.index("FROM") :][:5])
        or len(plan) > 1  # a view hides its joins
    )
    allowed = max(calls, cost / _STEPS_PER_SEARCH) if repeats else calls
    sorts = not plan or any("TEMP B-TREE" in step for step in plan)
    if sorts and "ORDER" in syntax and "LIMIT" in syntax:
        allowed += _STANDARD_DEVIATIONS * math.sqrt(calls * cost)
    return allowed
