"""Finds fixes, one at a time, keeping each only if a replay gains by it."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, combinations, count, dropwhile, pairwise, zip_longest
from typing import Any

from workbench.recording.candidates import Index, candidates_for, foreign_keys_of
from workbench.recording.replica import ask
from workbench.sqlite.plan import QueryPlan
from workbench.sqlite.statements import index_in, is_name, table_written_by
from workbench.sqlite.text import NOTHING, folded, identifier, mentions, tokens
from workbench.tuning.change import Change, Unusable
from workbench.tuning.costs import ENOUGH, LEAST_GAIN, STEPS_PER_PAGE
from workbench.tuning.masking import Masker, is_public
from workbench.tuning.paging import Cursor, cursor_for
from workbench.tuning.prepared import INNER
from workbench.tuning.proof import Proof, is_clear_gain, prove
from workbench.tuning.replays import Outcome, Replays
from workbench.tuning.result import PricedIndex
from workbench.tuning.triggers import narrower_triggers

_SCHEMA = "SELECT name, tbl_name, rootpage, type FROM sqlite_master"
_LEAST_COST_A_CALL = 200  # a few lookups by key cost less, and have nothing to gain
_MOST_STATEMENTS, _MOST_CANDIDATES, _MOST_NEAR_MISSES = 12, 48, 5
_ANALYZE = Change(("ANALYZE",))


@dataclass
class Survey:
    names: set[str] = field(default_factory=set)  # of everything in the schema, in lower case
    read: set[str] = field(default_factory=set)
    written: dict[str, str] = field(default_factory=dict)  # each with its table
    constraining: set[str] = field(default_factory=set)  # of those
    wanted: dict[int, list[tuple[Index, ...]]] = field(default_factory=dict)  # by statement
    cursors: list[Cursor] = field(default_factory=list)


def survey(replays: Replays, change: Change, costly: Collection[int] = ()) -> Survey:
    """A replay that stops at each statement to see which indexes it reads, and which it lacks."""
    found, tallies = Survey(), replays.of(change).tallies

    def visit(number: int, db: sqlite3.Connection, sql: str, values: Any) -> None:
        schema = ask(db, _SCHEMA)
        found.names |= {name.lower() for name, *_ in schema}
        # The program shows what triggers and foreign keys read, which the plan leaves out.
        opened = {(row[1], row[3]) for row in ask(db, f"EXPLAIN {sql}", values)}
        planned = QueryPlan.of(tallies[number].plan).indexes
        for name, table, root, kind in schema:
            if kind != "index":
                continue
            if name in planned or {("OpenRead", root), ("ReopenIdx", root)}.intersection(opened):
                found.read.add(name)
            if ("OpenWrite", root) in opened and name not in found.written:
                found.written[name] = table
                found.constraining |= set() if _is_optional(db, table, name) else {name}
        if number in costly:
            tally, shape = tallies[number], replays.prepared.statements[number].shape
            is_page_bound = tally.pages * STEPS_PER_PAGE > tally.steps
            found.wanted[number] = candidates_for(
                db, sql, values, table_written_by(shape), is_page_bound=is_page_bound
            )
            if cursor := cursor_for(db, number, sql, QueryPlan.of(tally.plan)):
                found.cursors.append(cursor)

    replays.of(change, visit)
    return found


def _is_optional(db: sqlite3.Connection, table: str, index: str) -> bool:
    """It is no constraint, and deleting a parent row would not need it to find the children."""
    is_unique = {row[1]: row[2] for row in ask(db, f"PRAGMA index_list({identifier(table)})")}
    keys = [row[2] for row in ask(db, f"PRAGMA index_info({identifier(index)})")]
    serves_a_key = any(set(keys[: len(c)]) == set(c) for _, c in foreign_keys_of(db, table))
    return not is_unique.get(index) and not serves_a_key


@dataclass(frozen=True)
class Found:
    changes: list[Change]
    unread: tuple[PricedIndex, ...] = ()
    unsafe: tuple[PricedIndex, ...] = ()
    near_misses: tuple[Proof, ...] = ()


def search(replays: Replays, masker: Masker) -> Found:
    """Transactions come last, so that the SQL pays even if the program is never changed."""
    base = replays.of(Change())
    found = survey(replays, Change(), costly := _costly(base))
    candidates, indexes = _candidates(found, costly)
    chosen, others = list[Change](), list[Change]()
    for scripts in narrower_triggers(base.schema, _updated(replays)):
        others += (
            forms := [*filter(partial(_spares_writes, replays), (Change((e,)) for e in scripts))]
        )
        chosen = _best(replays, chosen, *([*chosen, form] for form in forms))
    chosen, risky = _added(replays, candidates, chosen, may_risk=False)
    chosen = _merged(replays, _pruned(replays, chosen), indexes, found.names)
    for change in _replacements(replays, costly[:_MOST_STATEMENTS], indexes, found.names):
        others.append(change)
        rest = [each for each in chosen if _kind(each) != _kind(change)]
        if _proved(replays, new := [*rest, change]):  # but adding an index is the safer
            is_needed = _gain(replays, chosen, rest) < ENOUGH * _gain(replays, new, rest)
            chosen = _best(replays, chosen, new) if is_needed else chosen
    cheaper = [_ANALYZE] if costly and _halves(replays, [], _ANALYZE) else []
    cursors = (Change(cursors=(cursor,)) for cursor in found.cursors[:_MOST_STATEMENTS])
    cheaper += filter(partial(_halves, replays, chosen), cursors)
    for change in cheaper:
        chosen = _with_cheaper(replays, chosen, change)
    unsafe = _unsafe(replays, {each: candidates[each] for each in risky}, chosen, indexes, masker)
    read = found.read | (survey(replays, _all_of(chosen)).read if chosen else set())
    required = replays.prepared.required_indexes | base.schema.required_indexes()
    required |= _all_of(chosen).dropped
    written = [name for name in found.written if folded(name) not in required]
    chosen = _without_twins(replays, chosen, sorted(written, key=lambda name: name in read))
    needed = read | found.constraining
    unread = [name for name in written if name not in needed and _drop(name) not in chosen]
    prices = sorted(_priced(replays, unread, found), key=lambda each: each.absent.overall)
    for batch in replays.prepared.batches:
        if _cost(base, {*batch.numbers, batch.commit}) > base.totals.overall * LEAST_GAIN:
            others.append(Change(batches=(batch,)))
            chosen = _best(replays, chosen, [*chosen, others[-1]])
    tried = {e: candidates[e] for e in candidates if e not in risky and replays.has_run(e)}
    misses = _near_misses(replays, {each: set[int]() for each in others + cheaper} | tried, chosen)
    return Found(chosen, tuple(prices), unsafe, misses)


def _unsafe(
    replays: Replays,
    risky: dict[Change, set[int]],
    chosen: list[Change],
    indexes: dict[str, Index],
    masker: Masker,
) -> tuple[PricedIndex, ...]:
    tempting, _ = _added(replays, risky, chosen, may_risk=True)
    unsafe: dict[object, PricedIndex] = {}  # one for each first key: the rest only widen it
    for change in tempting[len(chosen) :]:
        index, proof = indexes[change.sql], _proved(replays, [*chosen, change])
        if proof and proof.risks:
            totals = proof.after, replays.of(_all_of(chosen)).totals
            keys = masker.sql(", ".join(index.keys))
            priced = PricedIndex(keys, index.table, *totals, proof.risks)
            unsafe.setdefault((index.table, index.keys[0]), priced)
    return tuple(unsafe.values())


def _cost(outcome: Outcome, numbers: Collection[int]) -> int:
    return sum(outcome.tallies[number].costs().overall for number in numbers)


def _gain(replays: Replays, changes: list[Change], over: list[Change]) -> int:
    return replays.of(_all_of(over)).totals.overall - replays.of(_all_of(changes)).totals.overall


def _updated(replays: Replays) -> list[str]:
    shapes = (each.shape for each in replays.prepared.statements if each.is_priced)
    return sorted({folded(table_written_by(sql)) for sql in shapes if mentions(sql, "UPDATE")})


def _spares_writes(replays: Replays, change: Change) -> bool:
    """A trigger whose WHEN already holds it back costs only a few steps."""
    with suppress(Unusable):
        before, after = replays.of(Change()).totals, replays.of(change).totals
        return replace(after, vm_steps=before.vm_steps).beats(before)
    return False


def _halves(replays: Replays, chosen: list[Change], change: Change) -> bool:
    with suppress(Unusable):
        return is_clear_gain(replays.of(_all_of(chosen)), replays.of(_all_of([*chosen, change])))
    return False


def _kind(change: Change) -> object:
    """The same for two forms of one fix, such as indexes with one table and first key."""
    words = [token.text for token in tokens(change.sql)]
    return change.replaces or tuple(words[4:7] if words[:2] == ["CREATE", "INDEX"] else words[:3])


def _best(replays: Replays, chosen: list[Change], *options: list[Change]) -> list[Change]:
    """An option has to be safe, and to beat those before it."""
    for option in options:
        proof = _proved(replays, option)
        if proof and not proof.risks and proof.after.beats(replays.of(_all_of(chosen)).totals):
            chosen = option
    return chosen


def _with_cheaper(replays: Replays, chosen: list[Change], fix: Change) -> list[Change]:
    """With a fix that takes no space and slows no write, and without the indexes that it spares."""
    proof, kept = _proved(replays, [*chosen, fix]), chosen
    if not proof or proof.risks:
        return chosen
    for index in (each for each in chosen if index_in(each.sql)[0] == "CREATE"):
        rest = [each for each in kept if each != index]
        if _proved(replays, rest) and _proved(replays, [*rest, fix]):
            still = _gain(replays, [*kept, fix], [*rest, fix])
            kept = rest if still < (1 - ENOUGH) * _gain(replays, kept, rest) else kept
    return [*kept, fix] if fix in _best(replays, kept, [*kept, fix]) else chosen


def _creating(index: Index, indexes: dict[str, Index], taken: set[str]) -> str:
    sql = next((k for k, v in indexes.items() if v == index), "")
    indexes[sql := sql or index.sql(_new_name(index, taken))] = index
    return sql


def _merged(
    replays: Replays, chosen: list[Change], indexes: dict[str, Index], taken: set[str]
) -> list[Change]:
    """One index for two: on the keys that they share, alone or before the other keys of either."""
    for pair in combinations([each for each in chosen if each.sql in indexes], 2):
        one, other = (indexes[each.sql] for each in pair)
        shared = [key for key in one.keys if key in other.keys and one.table == other.table]
        rest = [each for each in chosen if each not in pair]
        for more in ((), one.keys, other.keys) if shared and _proved(replays, rest) else ():
            both = Index(one.table, (*dict.fromkeys([*shared, *more]),))
            proof = _proved(replays, new := [*rest, Change((_creating(both, indexes, taken),))])
            if proof and not proof.risks and _does_as_much(replays, new, chosen, rest):
                return _merged(replays, new, indexes, taken)
    return chosen


def _does_as_much(
    replays: Replays, new: list[Change], old: list[Change], neither: list[Change]
) -> bool:
    """For each statement, since the gain of one may dwarf the loss of another."""
    tallies = (replays.of(_all_of(changes)).priced for changes in (new, old, neither))
    costs = ([tally.costs().overall for tally in each] for each in zip(*tallies, strict=True))
    return all(start - a >= ENOUGH * (start - b) for a, b, start in costs if b < start / 2)


def _replacements(
    replays: Replays, costly: list[int], indexes: dict[str, Index], taken: set[str]
) -> Iterator[Change]:
    """For an index that a statement reads too much of: the same, after the columns that it sets
    equal to a value. Writes then cost what they did, where a second index may cost too much.
    """
    base = replays.of(Change())
    stored = {
        i.name: (table, i) for table in base.schema.every_form() for i in table.indexes.values()
    }
    for number in costly:
        found = [*tokens(replays.prepared.statements[number].shape)]
        tests = [*dropwhile(lambda token: token.syntax != "WHERE", found)]
        equal = {
            folded(name.name)
            for name, sign, value in zip(tests, tests[1:], tests[2:], strict=False)
            if sign.syntax in ("=", "==", "IS") and value.kind == "parameter"
        }
        plan, named = QueryPlan.of(base.tallies[number].plan), {folded(t.name) for t in found}
        for name, (table, old) in stored.items():
            # One that was meant for its sort, and that the planner passes over, makes a near miss.
            is_meant = plan.sorts and {folded(table.name), old.keys[0].what[0]} <= named
            if not (is_meant or name in plan.indexes):
                continue
            lacking = equal - {key.what[0] for key in old.keys}
            first = [identifier(column) for column in table.names if folded(column) in lacking]
            if first and old.sql and not (old.is_unique or old.condition):
                create = _creating(Index(table.name, (*first, *old.terms())), indexes, taken)
                yield Change((f"{create};\n{_drop(name).sql}",))


def _near_misses(
    replays: Replays, tried: dict[Change, set[int]], chosen: list[Change]
) -> tuple[Proof, ...]:
    """Those that pay, or halve the cost of the statements that they are for. One of each kind."""
    base, found = replays.of(Change()), dict[object, Proof]()
    advised = {_kind(change) for change in chosen}
    for change, numbers in tried.items():
        with suppress(Unusable):
            if _kind(change) not in advised | found.keys():
                changed = replays.of(change)
                halves = _cost(changed, numbers) < _cost(base, numbers) / 2
                if halves or changed.totals.beats(base.totals):
                    found[_kind(change)] = prove(replays.prepared, base, changed)
    return tuple(sorted(found.values(), key=lambda p: p.after.overall)[:_MOST_NEAR_MISSES])


def _drop(index: str) -> Change:
    return Change((f"DROP INDEX {identifier(index)}",))


def _without_twins(replays: Replays, chosen: list[Change], written: list[str]) -> list[Change]:
    """Drops are judged together: each of a dozen duplicates may cost too little to notice."""
    tables, lighter = replays.of(Change()).schema.latest().values(), chosen
    twins = {
        index.name
        for table in tables
        for index in table.indexes.values()
        if index.sql and table.twin_of(index, apart_from=index.name)
    }
    for drop in (_drop(name) for name in written if name in twins):
        now, proof = replays.of(_all_of(lighter)), _proved(replays, [*lighter, drop])
        if proof and not proof.risks and _is_lighter(replays.of(_all_of([*lighter, drop])), now):
            lighter = [*lighter, drop]
    pays = replays.of(_all_of(lighter)).totals.beats(replays.of(_all_of(chosen)).totals)
    return lighter if pays else chosen


def _priced(replays: Replays, unread: list[str], found: Survey) -> Iterator[PricedIndex]:
    base = replays.of(Change())
    replays.expect(len(unread))
    for name in unread:
        # The survey saw one call of each statement. Only a replay shows that no other read it.
        proof = _proved(replays, [_drop(name)])
        if proof and _is_lighter(replays.of(_drop(name)), base):
            yield PricedIndex(name, found.written[name], proof.before, proof.after)


def _costly(base: Outcome) -> list[int]:
    """Not only those with a large share: once the worst is fixed, the next is the worst."""
    costs = {t.number: t.costs().overall for t in base.priced if t.plan}
    least = {n: base.tallies[n].calls * _LEAST_COST_A_CALL for n in costs}
    return sorted((n for n in costs if costs[n] >= least[n]), key=lambda n: -costs[n])


def _candidates(
    found: Survey, costly: list[int]
) -> tuple[dict[Change, set[int]], dict[str, Index]]:
    """Each with the statements that it is for, and the indexes by their SQL."""
    # The statements take turns, so that none uses up the room.
    wanting = [number for number in costly if found.wanted.get(number)][:_MOST_STATEMENTS]
    offers = ([(indexes, number) for indexes in found.wanted[number]] for number in wanting)
    wanted_by: defaultdict[tuple[Index, ...], set[int]] = defaultdict(set)
    for indexes, number in filter(None, chain.from_iterable(zip_longest(*offers))):
        wanted_by[indexes].add(number)
    kept = list(wanted_by)[:_MOST_CANDIDATES]
    sql = {each: each.sql(_new_name(each, found.names)) for each in dict.fromkeys(chain(*kept))}
    changes = {Change(tuple(sql[each] for each in group)): wanted_by[group] for group in kept}
    return changes, {text: index for index, text in sql.items()}


def _new_name(index: Index, taken: set[str]) -> str:
    words = [
        token.name
        for before, token in pairwise([NOTHING, *tokens(" ".join(index.keys))])
        if token.syntax not in ("COLLATE", "ASC", "DESC")
        and (is_name(token) or is_public(token, before))
    ]
    text = " ".join([index.table, *words, "partial" if index.where else ""])
    stem = "_".join(re.findall(r"\w+", text)).lower()
    name = next(name for n in count() if (name := f"{stem}_idx{n or ''}") not in taken)
    taken.add(name)
    return name


def _added(
    replays: Replays, candidates: dict[Change, set[int]], chosen: list[Change], *, may_risk: bool
) -> tuple[list[Change], list[Change]]:
    """`chosen` with those that pay; and those that were passed over for their risks."""
    risky: list[Change] = []
    gains = dict.fromkeys(candidates, float("inf"))  # as last measured, which is about their most
    while True:
        now = replays.of(_all_of(chosen))
        least, measured = now.totals.overall * LEAST_GAIN, dict[Change, float]()
        replays.expect(len(gains))
        for change in sorted(gains, key=lambda each: -gains[each]):
            at_stake = _cost(now, candidates[change])
            if min(at_stake, gains[change]) > max(least, max(measured.values(), default=0) - least):
                proof = _proved(replays, _with(chosen, change))
                gain = now.totals.overall - proof.after.overall if proof else 0
                if proof and proof.risks and not may_risk:
                    risky, gain = [*risky, change], 0
                gains[change] = measured[change] = gain
        if (best := max(measured.values(), default=0)) <= least:
            return chosen, risky
        # Of those that do about as well, the plainest suits most of what was not recorded.
        close = [change for change, gain in measured.items() if gain > max(least, best - least)]
        chosen = _with(chosen, pick := min(close, key=lambda change: len(change.sql)))
        del gains[pick]
        for change in gains:  # one side of a join may only pay once the other has its index
            gains[change] = float("inf") if candidates[change] & candidates[pick] else gains[change]


def _with(chosen: list[Change], change: Change) -> list[Change]:
    """A line for each index, so that each is priced and can be pruned."""
    return [*dict.fromkeys([*chosen, *(Change((script,)) for script in change.scripts)])]


def _pruned(replays: Replays, chosen: list[Change]) -> list[Change]:
    """A later index may do the work of an earlier one."""
    for change in chosen if len(chosen) > 1 else ():
        rest = [each for each in chosen if each != change]
        without = _proved(replays, rest)
        if without and not replays.of(_all_of(chosen)).totals.beats(without.after):
            chosen = rest
    return chosen


def _proved(replays: Replays, changes: list[Change]) -> Proof | None:
    """None unless they can be made, and alter nothing."""
    with suppress(Unusable):
        proof = prove(replays.prepared, replays.of(Change()), replays.of(_all_of(changes)))
        return proof if proof.identical else None
    return None


def _is_lighter(without: Outcome, now: Outcome) -> bool:
    pairs = zip(now.tallies[INNER:], without.tallies[INNER:], strict=True)
    slows_nothing = all(new.steps <= old.steps for old, new in pairs)
    return slows_nothing and without.totals.overall < now.totals.overall


def _all_of(changes: list[Change]) -> Change:
    return sum(changes, Change())
