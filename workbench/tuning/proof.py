"""Two replays side by side: what a change cost, and whether it altered anything."""

from collections.abc import Iterator
from dataclasses import dataclass

from workbench.sqlite.text import mentions
from workbench.tuning.costs import Costs, Totals
from workbench.tuning.meter import Tally
from workbench.tuning.replays import Outcome
from workbench.tuning.safety import risks_of
from workbench.tuning.sqltext import has_words
from workbench.tuning.tape import INNER, Statement, Tape

_ENFORCING_PRAGMAS = (
    *("foreign_keys", "ignore_check_constraints", "recursive_triggers", "writable_schema"),
    *("max_page_count", "case_sensitive_like"),
)


@dataclass(frozen=True)
class Moved:
    """A statement whose cost or plan a change moved."""

    statement: str
    caller: str
    before: Costs
    after: Costs
    plan_before: tuple[str, ...]
    plan_after: tuple[str, ...]


@dataclass(frozen=True)
class Proof:
    sql: str
    identical: bool | None  # None: nothing was seen to differ, but not enough was seen
    recommended: bool
    before: Totals
    after: Totals
    build: Costs  # of making the change, which is paid once and is in neither total
    statements: tuple[Moved, ...]
    altered: tuple[str, ...]  # statements that answered otherwise, and tables that ended otherwise
    reordered: tuple[str, ...]  # the same rows, in another order that was not asked for
    unchecked: tuple[str, ...]
    risks: tuple[str, ...]  # what it could break in code that was not recorded
    replaces: str | None  # what `sql` takes the place of in the program, if it is a rewrite
    hides_values: bool = False  # whether either has `{value}` in the place of one


def prove(tape: Tape, base: Outcome, changed: Outcome) -> Proof:
    change = changed.change
    moved, altered, reordered, unchecked = [], list[str](), list[str](), []
    for statement, old, new in _side_by_side(tape, base, changed):
        if (old.costs(), old.plan) != (new.costs(), new.plan):
            costs = old.costs(), new.costs()
            moved.append(Moved(statement.name, statement.caller, *costs, old.plan, new.plan))
        if new.is_left_out or (statement.is_about_the_schema and not new.is_replaced):
            continue
        if new.failures > old.failures and not new.is_guessed:
            altered.append(statement.name)
        elif old.columns != new.columns and new.calls and not (old.failures or new.failures):
            altered.append(f"the column names of {statement.name}")
        elif is_unsure(statement, old) or is_unsure(statement, new):
            unchecked.append(statement)
        elif old.unordered != new.unordered:
            altered.append(statement.name)
        elif old.ordered != new.ordered:
            # An index can only change the order of ties. A rewrite can lose the order altogether.
            may_be_lost = new.is_replaced or (change.scripts and not change.only_changes_plans)
            was_asked = has_words(statement.shape, "ORDER", "BY")
            (altered if may_be_lost and was_asked else reordered).append(statement.name)
    unreadable = sorted(base.unreadable | changed.unreadable)
    altered += [
        f"the contents of {table}"
        for table, digest in base.contents.items()
        if table not in unreadable and changed.contents.get(table) != digest
    ]
    is_open = _could_hide_a_difference(changed, unchecked, unreadable)
    identical = False if altered else None if is_open else True
    risks = risks_of(base.schema, changed.schema, tape.required_indexes, tape.functions)
    risks += [
        f"PRAGMA {name} changes what other statements do, or which are refused."
        for name in _ENFORCING_PRAGMAS
        if name in change.pragmas
    ]
    return Proof(
        change.sql,
        identical,
        bool(identical) and not risks and changed.totals.beats(base.totals),
        base.totals,
        changed.totals,
        changed.build,
        tuple(sorted(moved, key=lambda each: -abs(each.before.overall - each.after.overall))),
        tuple(altered),
        tuple(reordered),
        (*(each.name for each in unchecked), *(f"the contents of {each}" for each in unreadable)),
        tuple(risks),
        ";\n".join(each.old for each in change.rewrites) or None,
    )


def is_unsure(statement: Statement, tally: Tally) -> bool:
    """Whether what it answered in a replay says nothing of what it would answer in the program."""
    return bool(tally.failures or tally.is_guessed or tally.is_random or statement.stands_in)


def _side_by_side(
    tape: Tape, base: Outcome, changed: Outcome
) -> Iterator[tuple[Statement, Tally, Tally]]:
    return zip(tape.statements[INNER:], base.tallies[INNER:], changed.tallies[INNER:], strict=True)


def _could_hide_a_difference(
    changed: Outcome, unchecked: list[Statement], unreadable: list[str]
) -> bool:
    change = changed.change
    if change.only_adds_indexes:  # which constrain nothing, and which no statement can name yet
        return False
    if change.only_changes_plans and changed.indexed:
        return any(mentions(each.shape, table) for each in unchecked for table in changed.indexed)
    return bool(unchecked or unreadable)
