"""Comparing two sides: by the same line numbers and the same tests, with a line for each cause."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from workbench.base.errors import unknown
from workbench.base.text import counted, some
from workbench.recording.call_sites import CALLED_FROM, site, wrappers
from workbench.results.change import Change
from workbench.results.comparison import compare
from workbench.results.row import OTHER_CAUSES, RECORDED, TESTS, Row, cause_changes
from workbench.results.table import Results
from workbench.results.verdict import Verdict, cause_part
from workbench.revisions.changed_lines import Changes
from workbench.revisions.result import CostChange
from workbench.sqlite.text import mentions

_CATALOGUE = "sqlite_master", "sqlite_schema"
_MOST_NAMED, _SMALL_SCHEMA_STEPS = 3, 2000
_SPREADS = 2  # by which a row may move, if it differs between two runs of one side


@dataclass(frozen=True)
class Judged:
    verdict: Verdict
    changes: Sequence[CostChange]  # worst first
    remarks: Sequence[str]
    new: Results  # as it was compared
    new_tests: Collection[str]


def judge(base: Results, new: Results, changes: Changes, accept: Collection[str]) -> Judged:
    base = replace(base, rows=tuple(_renumbered(row, changes) for row in base.rows))
    before, after = _without_schema(base), _without_schema(new)
    if before[1] != after[1]:
        before, after = (_without_schema(each, has_changed=True) for each in (base, new))
    (base, old_schema), (new, schema) = before, after
    base = _under_new_names(base, _tests_in(new))
    old_tests, tests = _tests_in(base), _tests_in(new)
    added, gone = _without(tests, old_tests), _without(old_tests, tests)
    remarks = [
        f"{counted(len(names), what)} not compared: {some(names, _MOST_NAMED)}."
        for what, names in (("new test", added), ("deleted test", gone))
        if names
    ]
    if schema != old_schema:
        what = "What runs outside the tests' bodies" if tests else "Making it"
        remarks.append(f"The schema changed. {what} is not compared.")
    sides = (
        _shared(each, {*added, *gone}, bool(tests) and schema != old_schema) for each in (base, new)
    )
    verdict = compare(*sides, accept=_not_only_of_costs(accept, new))
    earlier = {row.key: old for old, row in verdict.pairs if old}
    found = {
        each.row.key: each
        for each in reversed(verdict.changes)
        if each.kind in ("regression", "improvement") and each.row.kind != "time"
    }
    moves = [each for each in verdict.changes if found.get(each.row.key) is each]
    moves = [each for each in moves if _shows_in_its_total(each, earlier[each.row.key])]
    if old_tests != tests:
        only_moved = _moved_between_tests(base, new, set(added), set(gone))
        kept = [each for each in moves if not only_moved(earlier[each.row.key], each.row)]
        if len(kept) < len(moves):
            remarks.append("Costs that only moved from one test to another are left out.")
        moves = kept
    passed_over = wrappers(_stacks((*base.rows, *new.rows)))
    described = [
        _described(
            each,
            earlier[each.row.key],
            *_line_of(each, new, changes, passed_over),
            is_accepted=not _names_of(each.row).isdisjoint(accept),
        )
        for each in moves
    ]
    # What a library does follows from what the program asks of it.
    described.sort(key=lambda e: (not e.is_a_rise, e.accepted, e.metric == "dependency_calls"))
    return Judged(verdict, described, remarks, new, added)


def _described(
    change: Change, old: Row, caller: str, stack: Sequence[str], *, is_accepted: bool
) -> CostChange:
    row, is_a_rise = change.row, change.kind == "regression"
    cause = next((each for each in change.causes if each[0] != OTHER_CAUSES), None)
    return CostChange(
        "regression" if is_a_rise else "improvement",
        row.study,
        dict(row.params),
        row.metric,
        old.value or 0,
        row.value or 0,
        cause[0] if cause else None,
        caller or None,
        list(stack),
        is_a_rise and is_accepted,
        row.unit,
        change.text,
        cause_part(change, *cause) if cause else "",
    )


def allowing_for(bases: Sequence[Results], news: Sequence[Results]) -> tuple[Results, Results]:
    """Of several runs of each side, the rows that are closest. Their spread is slack for both."""
    runs: defaultdict[object, tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for side, own in enumerate((bases, news)):
        for row in (row for each in own for row in each.rows if row.value is not None):
            runs[row.key][side].append(row)

    def closest(row: Row, side: int) -> Row:
        if not all(both := runs[row.key]):
            return row
        values = [[each.value or 0 for each in own] for own in both]
        pair = min(product(*both), key=lambda two: abs((two[0].value or 0) - (two[1].value or 0)))
        return replace(
            pair[side], slack=row.slack + _SPREADS * sum(max(e) - min(e) for e in values)
        )

    base, new = (
        replace(own[0], rows=tuple(closest(row, side) for row in own[0].rows))
        for side, own in enumerate((bases, news))
    )
    return base, new


def _shows_in_its_total(change: Change, old: Row) -> bool:
    """One statement may rise by less than the others happen to fall."""
    return bool(change.along) or change.sign * ((change.row.value or 0) - (old.value or 0)) > 0


def _without_schema(results: Results, *, has_changed: bool = False) -> tuple[Results, set[str]]:
    """A new table or index is no regression, if it is made once and takes next to no work.

    Nor is the look at SQLite's catalogue, by which an ORM decides whether to make it.
    Also gives the statements that were left out.
    """
    own = [row for row in results.rows if row.study in (RECORDED, TESTS)]
    steps = {row.point: row.causes for row in own if row.metric == "vm_steps"}
    small = {
        row.point: {
            name
            for name, calls in row.causes.items()
            if (calls == 1 and name.upper().startswith(("CREATE ", "DROP ", "ALTER ")))
            or (has_changed and any(mentions(name, each) for each in _CATALOGUE))
            if steps.get(row.point, {}).get(name, 0) <= _SMALL_SCHEMA_STEPS
        }
        for row in own
        if row.metric == "statements"
    }

    def without(row: Row) -> Row:
        if not (names := small.get(row.point)) or not row.value:
            return row
        causes = {name: part for name, part in row.causes.items() if name not in names}
        value = row.value - sum(row.causes.get(name, 0) for name in names)
        return replace(row, value=value, causes=causes)

    return replace(results, rows=tuple(map(without, results.rows))), set().union(*small.values())


def _tests_in(results: Results) -> list[str]:
    """In the order in which they ran. One that was skipped has only its set-up."""
    bodies = (row for row in results.rows if row.study == TESTS and "phase" not in row.params)
    return list(dict.fromkeys(str(row.params["test"]) for row in bodies))


def _under_new_names(base: Results, tests: Sequence[str]) -> Results:
    """A test that moved to another file is the same test."""

    def by_own_name(names: Sequence[str]) -> dict[str, str]:
        own = {name.partition("::")[2] or ".".join(name.split(".")[-2:]): name for name in names}
        return own if len(own) == len(names) else {}

    old_tests = _tests_in(base)
    gone, added = by_own_name(_without(old_tests, tests)), by_own_name(_without(tests, old_tests))
    moved = {gone[name]: added[name] for name in gone.keys() & added.keys()}
    rows = (
        replace(row, params={**row.params, "test": moved[test]})
        if (test := str(row.params.get("test"))) in moved
        else row
        for row in base.rows
    )
    return replace(base, rows=tuple(rows))


def _without(names: Sequence[str], others: Sequence[str]) -> list[str]:
    return sorted(set(names) - set(others))


def _shared(results: Results, left_out: Collection[str], only_bodies: bool) -> Results:
    """What runs outside the tests includes finding them, and so changes when they do."""
    ran = set(_tests_in(results)) - set(left_out)

    def is_shared(row: Row) -> bool:
        if row.study == TESTS:
            return row.params["test"] in ran and not (only_bodies and "phase" in row.params)
        return row.study != RECORDED or not (left_out or only_bodies)

    return replace(results, rows=tuple(filter(is_shared, results.rows)))


def _names_of(row: Row) -> set[str]:
    """Those by which its rise can be accepted."""
    place = str(row.params.get("test", row.study))
    return {"all", row.metric, row.study, place, *(f"{e}:{row.metric}" for e in (row.study, place))}


def _not_only_of_costs(accept: Collection[str], new: Results) -> list[str]:
    """The names that may also be of an answer, or of something that is missing."""
    known = {name for row in new.rows for name in _names_of(row)}
    for name in (name for name in accept if ":" in name and name not in known):
        pairs = {f"{row.study}:{row.metric}" for row in new.rows}
        raise unknown("test, or study and metric, to accept", name, sorted(pairs))
    return [name for name in accept if name == "all" or name not in known]


def _renumbered(row: Row, changes: Changes) -> Row:
    def moved(stack: str) -> str:
        places = (place.rpartition(":") for place in stack.split(CALLED_FROM))
        return CALLED_FROM.join(
            f"{file}:{changes[file].renumbered(int(line))}"
            if file in changes and line.isdecimal()
            else file + colon + line
            for file, colon, line in places
        )

    def by_new_lines(parts: Mapping[str, float]) -> dict[str, float]:
        sums: dict[str, float] = {}
        for stack, part in parts.items():
            name = moved(stack)
            sums[name] = sums.get(name, 0) + part
        return sums

    causes = by_new_lines(row.causes) if row.metric == "calls" else row.causes
    callers = {cause: by_new_lines(parts) for cause, parts in row.callers.items()}
    return replace(row, causes=causes, callers=callers)


def _moved_between_tests(
    base: Results, new: Results, added: Collection[str], gone: Collection[str]
) -> Callable[[Row, Row], bool]:
    """Whichever test comes first fills the caches and makes the shared fixtures. So where they ran
    in another order, a test's move counts only as far as the whole suite moved in that cause.
    """

    def totals(results: Results, left_out: Collection[str]) -> Counter[tuple[str, str]]:
        sums = Counter[tuple[str, str]]()
        for row in (row for row in results.rows if row.params.get("test") not in left_out):
            sums.update({(row.metric, name): part for name, part in row.causes.items()})
        return sums

    # A deleted test may have paid for others, and a new one may do so now.
    rises = totals(new, added) - totals(base, ())
    falls = totals(base, gone) - totals(new, ())

    def only_moved(old: Row, row: Row) -> bool:
        real = 0.0
        for name, move in cause_changes([row], [old]).items():
            key = row.metric, name
            real += min(move, rises[key]) if move > 0 else -min(-move, falls[key])
        return abs(real) <= row.tolerance * (old.value or 0) + old.slack

    return only_moved


def _stacks(rows: Sequence[Row]) -> Iterator[tuple[str, Sequence[str]]]:
    counting = (row for row in rows if row.metric == "statements")
    found = {
        (cause, stack) for row in counting for cause in row.callers for stack in row.callers[cause]
    }
    return ((cause, stack.split(CALLED_FROM)) for cause, stack in found)


def _line_of(
    change: Change, new: Results, changes: Changes, passed_over: Collection[str]
) -> tuple[str, Sequence[str]]:
    """The innermost line that was changed, or else that is no wrapper. Then its whole stack."""

    def is_changed(place: str) -> bool:
        file, _, line = place.rpartition(":")
        return file in changes and line.isdecimal() and changes[file].is_changed(int(line))

    cause = next((name for name, _ in change.causes), "")
    if change.row.metric == "calls":
        return cause, ()
    moved = [stack for stack, _ in change.callers.get(cause, ()) if stack != OTHER_CAUSES]
    if not moved:
        return new.callers.get(change.row.series, {}).get(cause, ""), ()
    stack = moved[0].split(CALLED_FROM)
    return next(filter(is_changed, stack), site(stack, passed_over)), stack
