"""Finds indexes to make and to drop, one at a time, keeping each only if a replay gains by it."""

import re
from collections import defaultdict
from contextlib import suppress
from itertools import chain, count, zip_longest

from workbench.tuning.change import Change
from workbench.tuning.costs import LEAST_GAIN
from workbench.tuning.making import Unusable
from workbench.tuning.planner import Index
from workbench.tuning.proof import prove
from workbench.tuning.replays import Outcome, Replays
from workbench.tuning.sqltext import identifier
from workbench.tuning.survey import Survey, survey
from workbench.tuning.tape import INNER

_LEAST_COST_A_CALL = 200  # a few lookups by key cost less, and have nothing to gain
_MOST_STATEMENTS, _MOST_CANDIDATES = 12, 48


def search(replays: Replays) -> list[Change]:
    base = replays.of(Change())
    found = survey(replays, Change(), costly := _costly(base))
    chosen = _pruned(replays, _added(replays, _candidates(found, costly)))
    read = found.read | (survey(replays, _all_of(chosen)).read if chosen else set())
    unread = [name for name in found.optional if name not in read]
    return _without(replays, chosen, unread)


def _without(replays: Replays, chosen: list[Change], unread: list[str]) -> list[Change]:
    """Drops are judged together: each of a dozen idle indexes may cost too little to notice."""
    replays.expect(len(unread))
    lighter = chosen
    for drop in (Change((f"DROP INDEX {identifier(name)}",)) for name in unread):
        now, without = replays.of(_all_of(lighter)), _tried(replays, [*lighter, drop])
        if without and without.totals.overall < now.totals.overall and _slows_nothing(now, without):
            lighter = [*lighter, drop]
    pays = replays.of(_all_of(lighter)).totals.beats(replays.of(_all_of(chosen)).totals)
    return lighter if pays else chosen


def _costly(base: Outcome) -> list[int]:
    """Not only those with a large share: once the worst is fixed, the next is the worst."""
    costs = {t.number: t.costs().overall for t in base.tallies[INNER + 1 :] if t.plan}
    least = {n: base.tallies[n].calls * _LEAST_COST_A_CALL for n in costs}
    return sorted((n for n in costs if costs[n] >= least[n]), key=lambda n: -costs[n])


def _candidates(found: Survey, costly: list[int]) -> dict[Change, set[int]]:
    """Each with the statements that it is for. These take turns, so that none uses up the room."""
    wanting = [number for number in costly if found.wanted.get(number)][:_MOST_STATEMENTS]
    offers = ([(indexes, number) for indexes in found.wanted[number]] for number in wanting)
    wanted_by: defaultdict[tuple[Index, ...], set[int]] = defaultdict(set)
    for indexes, number in filter(None, chain.from_iterable(zip_longest(*offers))):
        wanted_by[indexes].add(number)
    kept, taken = list(wanted_by)[:_MOST_CANDIDATES], set(found.names)
    sql = {each: each.sql(_new_name(each, taken)) for each in dict.fromkeys(chain(*kept))}
    return {Change(tuple(sql[each] for each in indexes)): wanted_by[indexes] for indexes in kept}


def _new_name(index: Index, taken: set[str]) -> str:
    keys = re.sub(r"\b(COLLATE|DESC)\b", "", " ".join(index.keys))
    stem = "_".join(re.findall(r"\w+", f"{index.table} {keys} {index.where and 'partial'}")).lower()
    name = next(name for n in count() if (name := f"{stem}_idx{n or ''}") not in taken)
    taken.add(name)
    return name


def _added(replays: Replays, candidates: dict[Change, set[int]]) -> list[Change]:
    chosen: list[Change] = []
    gains = dict.fromkeys(candidates, float("inf"))  # as last measured, which is about their most
    while True:
        now = replays.of(_all_of(chosen))
        least, measured = now.totals.overall * LEAST_GAIN, dict[Change, float]()
        replays.expect(len(gains))
        for change in sorted(gains, key=lambda each: -gains[each]):
            at_stake = sum(now.tallies[number].costs().overall for number in candidates[change])
            if min(at_stake, gains[change]) > max(least, max(measured.values(), default=0) - least):
                after = _tried(replays, _with(chosen, change))
                gain = now.totals.overall - after.totals.overall if after else 0
                gains[change] = measured[change] = gain
        if (best := max(measured.values(), default=0)) <= least:
            return chosen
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
        without = _tried(replays, rest)
        if without and not replays.of(_all_of(chosen)).totals.beats(without.totals):
            chosen = rest
    return chosen


def _tried(replays: Replays, changes: list[Change]) -> Outcome | None:
    """None unless they can be made, and alter nothing."""
    with suppress(Unusable):
        outcome = replays.of(_all_of(changes))
        if prove(replays.tape, replays.of(Change()), outcome).identical:
            return outcome
    return None


def _slows_nothing(now: Outcome, without: Outcome) -> bool:
    pairs = zip(now.tallies[INNER:], without.tallies[INNER:], strict=True)
    return all(new.steps <= old.steps for old, new in pairs)


def _all_of(changes: list[Change]) -> Change:
    return sum(changes, Change())
