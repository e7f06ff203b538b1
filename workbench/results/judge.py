"""Whether a value, or the shape of a series, has really changed."""

import math
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

from workbench.base.text import show, show_change
from workbench.results.change import Change, ChangeKind, reproduce
from workbench.results.environment import REPLAY_SQLITE
from workbench.results.growth import UNCLEAR, growths
from workbench.results.headlines import listed
from workbench.results.presentation import presentation_of
from workbench.results.row import OTHER_CAUSES, Row
from workbench.results.table import Results
from workbench.sqlite.plan import QueryPlan
from workbench.sqlite.text import tokens, verb_of


def p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """The Mann-Whitney test: do two sets of timings differ by more than their own scatter?

    Two-sided, by the normal approximation with corrections for ties and continuity.
    """
    pairs, total = len(first) * len(second), len(first) + len(second)
    if not pairs:
        return 1.0
    ordered = sorted(second)
    wins = sum(bisect_left(ordered, each) + bisect_right(ordered, each) for each in first) / 2
    ties = sum(count**3 - count for count in Counter([*first, *second]).values())
    variance = pairs / 12 * (total + 1 - ties / (total * (total - 1)))
    if variance <= 0:
        return 1.0
    return 2 * NormalDist().cdf(-max(abs(wins - pairs / 2) - 0.5, 0) / math.sqrt(variance))


# How far SQLite's counters move when only the order of keys does, as with UUIDs.
#
# The same statements over the same rows take other steps in three ways:
#
# - A search of an index compares one entry past its last match, unless the index ends there.
# - `ORDER BY … LIMIT` keeps the best rows so far, and how often it replaces one is chance.
# - Pages split elsewhere, and a search's matches may lie on one page or on two.
#
# So each statement gets an allowance of its own, and a large suite hides nothing in a small one.

_MOVED_BY_KEY_ORDER = ("vm_steps", "pages_touched")
# The least that a search costs. In a loop: the next outer row, its key's column and affinity, the
# seek and the comparison, and for a match its use, the next entry and the comparison that ends it.
_STEPS_PER_SEARCH = 8
_PAGES_PER_SPLIT = 8  # the page, its neighbours and its parent, read and written
# Of a sum of independent moves, whose spread grows as the root of their number.
_STANDARD_DEVIATIONS = 3
# These search once for each row or value. So does a change of rows, for each foreign key.
_REPEATED_SEARCH = {"JOIN", "IN", "OR", "EXISTS", "UNION", "EXCEPT", "INTERSECT"}
_CHANGES_ROWS = {"UPDATE", "DELETE", "REPLACE"}


def _change_beyond_key_order(old: Row, new: Row, calls: Row | None) -> float:
    """The change in value, less that of each statement which stayed within its allowance.

    `calls` is the row of statements at the same point. A built-in study fixes its keys, or
    declares a tolerance.
    """
    change = (new.value or 0) - (old.value or 0)
    if new.metric not in _MOVED_BY_KEY_ORDER or new.subject or not (old.causes and new.causes):
        return change
    shared = (old.causes.keys() & new.causes.keys()) - {OTHER_CAUSES}
    moves = {name: new.causes[name] - old.causes[name] for name in shared}
    real = sum(
        move
        for name, move in moves.items()
        if move and (_plan_changed(old, new, name) or abs(move) > _allowance(old, name, calls))
    )
    # The others were cut off, or have another name now, as a table with a random name does.
    rest = change - sum(moves.values())
    allowed = min(
        math.hypot(*(_allowance(row, name, calls) for name in row.causes.keys() - shared))
        for row in (old, new)
    )
    return real + (rest if abs(rest) > allowed else 0)


def _plan_changed(old: Row, new: Row, statement: str) -> bool:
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
    sorts = not plan or QueryPlan.of(plan).sorts
    if sorts and "ORDER" in syntax and "LIMIT" in syntax:
        allowed += _STANDARD_DEVIATIONS * math.sqrt(calls * cost)
    return allowed


_HEAP_TOLERANCE, _HEAP_NOISE_BYTES = 0.1, 20_000
_TIME_TOLERANCE, _SIGNIFICANCE = 0.1, 0.01
_FLAGGED_TOLERANCE = 0.1

# What each part of the environment can move, as a pattern over a metric's kind and name.
_AFFECTS = {
    "sqlite": "vm_steps|pages_touched|wal_bytes|scans|^time ",
    REPLAY_SQLITE: "vm_steps|pages_touched",
    "zlib": "gzip_bytes|wire_bytes",
    "brotli": "brotli_bytes",
    "python": "^heap |^time ",
    "node": "gzip_bytes|^heap |^time ",
    "platform": "^heap |^time ",
}


Pair = tuple[Row | None, Row]


@dataclass(frozen=True)
class Judge:
    base: Results
    new: Results
    tolerance: float
    slower: ChangeKind

    @property
    def differences(self) -> dict[str, str]:
        old, new = self.base.environment, self.new.environment
        return {
            part: f"{part} differs ({old[part]} → {new[part]})"
            for part in _AFFECTS
            if part in old and part in new and old[part] != new[part]
        }

    @cached_property
    def _calls(self) -> dict[object, Row]:
        return {row.point: row for row in self.new.rows if row.metric == "statements"}

    def _move(self, old: Row, row: Row) -> float:
        return _change_beyond_key_order(old, row, self._calls.get(row.point))

    def rules(self) -> Iterator[str]:
        timings = "fail" if self.slower == "regression" else "are shown, and do not fail,"
        own = {row.metric: row.tolerance for row in self.new.rows if row.tolerance > self.tolerance}
        exact = (
            f"may rise by {self.tolerance * 100:g}%" if self.tolerance else "may not rise at all"
        )
        kinds = {row.kind for row in self.new.rows}
        heap = f", and heap sizes may rise by {_HEAP_TOLERANCE:.0%}" if "heap" in kinds else ""
        yield f"Exact metrics {exact}{heap}."
        if "time" in kinds:
            moved = f"{_TIME_TOLERANCE:.0%} with p < {_SIGNIFICANCE}"
            yield f"Timings {timings} when they move by {moved}."
        if wider := [f"{metric} by {share * 100:g}%" for metric, share in own.items()]:
            yield f"But these vary between runs, and may rise: {listed(wider)}."
        if any(row.slack for row in self.new.rows):
            yield "A count that depends on speed may also move by the slack that its study gives."
        if any(
            row.metric == "vm_steps" and row.causes and not row.subject for row in self.new.rows
        ):
            yield "A statement's steps and pages may move as far as the order of keys explains."
        for text in self.differences.values():
            allowed = f"may rise by {_FLAGGED_TOLERANCE:.0%}"
            yield f"{text}: metrics it can move are flagged, and {allowed}."

    def flag(self, row: Row) -> str:
        parts = self.differences.items()
        metric = f"{row.kind} {row.metric}"
        return "; ".join(text for part, text in parts if re.search(_AFFECTS[part], metric))

    def growth_changes(self, pairs: Sequence[Pair]) -> Iterator[Change]:
        # Both sides are fitted on the points that they share.
        costs = (pair for pair in pairs if pair[1].kind != "time" and pair[1].better == "lower")
        both = [(old, row) for old, row in costs if old]
        earlier = (replace(old, params=row.params, kind=row.kind) for old, row in both)
        by_key = {each.key: each for each in growths(earlier)}
        for after in growths(row for _, row in both):
            before, last = by_key[after.key], after.rows[-1]
            noise = max(
                _HEAP_NOISE_BYTES * (last.kind == "heap"), last.tolerance * after.values[-1]
            )
            noise += sum(_slack(before.rows[end], after.rows[end]) for end in (0, -1))
            excess = self._move(before.rows[-1], last) - self._move(before.rows[0], after.rows[0])
            if (
                before.shape != UNCLEAR
                and not after.is_within(before.shape)
                and abs(excess) > noise
            ):
                was = before.rows[-1].shown
                # What grew as much in the baseline is no cause of this.
                yield Change(
                    "regression",
                    last,
                    f"was {before.shape}, now {after.summary}, where it was {was}",
                    reproduce=reproduce(self.new, *after.rows),
                    flag=self.flag(last),
                    weight=1e12 * (after.values[-1] + 1) / (abs(after.values[0]) + 1),
                    amount=abs(excess),
                    along=after.along,
                    sign=1,
                ).explained([last, before.rows[0]], [after.rows[0], before.rows[-1]])

    def value_changes(self, old: Row | None, row: Row) -> Iterator[Change]:
        after, command = row.value or 0, reproduce(self.new, row)
        if (
            row.ceiling is not None
            and after > row.ceiling
            and not presentation_of(row.subject).is_over_by_design(row)
        ):
            text = f"{row.shown} is over its ceiling of {show(row.ceiling, row.unit)}"
            breach = Change("over budget", row, text, reproduce=command, amount=after - row.ceiling)
            yield breach.explained([row])
        if old is None:
            yield Change("added", row, f"is {row.shown}")
            return
        before = old.value or 0
        if (row.partial and after < before) or (old.partial and not row.partial):
            return  # which what was left out may explain
        rise, flag = self._move(old, row), self.flag(row)
        if self._is_real(old, row, abs(rise), flag):
            worse = (rise > 0) != (row.better == "higher")
            failing = self.slower if row.kind == "time" else "regression"
            is_lone = row.kind == "time" and _lacks_samples(old, row)
            doubt = "; without samples, that may be noise" if is_lone else ""
            if rise * (after - before) <= 0:
                doubt = f", but {rise:+,.0f} without what the order of keys explains"
            change = Change(
                failing if worse else "improvement",
                row,
                show_change(before, after, row.unit) + doubt,
                reproduce=command,
                flag=flag,
                weight=abs(rise) / (min(abs(before), abs(after)) + 1),
                amount=abs(after - before),
                sign=rise,
            ).explained([row], [old])
            if name := next((n for n, _ in change.causes if _plan_changed(old, row, n)), None):
                was, now = ("; ".join(each.plans[name]) for each in (old, row))
                change = replace(change, text=f"{change.text}; a plan was {was}, and is {now}")
            yield change

    def _is_real(self, old: Row, row: Row, change: float, flag: str) -> bool:
        before, change = abs(old.value or 0), change - _slack(old, row)
        match row.kind:
            case "time":
                moved = change > _TIME_TOLERANCE * before
                return moved and (
                    _lacks_samples(old, row) or p_value(old.samples, row.samples) < _SIGNIFICANCE
                )
            case "heap":
                share = row.tolerance or _HEAP_TOLERANCE
                return change > max(max(share, self.tolerance) * before, _HEAP_NOISE_BYTES)
        return (
            change > max(self.tolerance, row.tolerance, _FLAGGED_TOLERANCE if flag else 0) * before
        )


def _slack(old: Row, new: Row) -> float:
    """That of the smaller value, so that a large rise does not excuse itself."""
    return min(old, new, key=lambda row: abs(row.value or 0)).slack


def _lacks_samples(old: Row, row: Row) -> bool:
    return not (old.samples and row.samples)
