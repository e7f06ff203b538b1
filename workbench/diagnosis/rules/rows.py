"""Rows that crowd a table: those of one value, those that come and go, and those left behind."""

import re
from collections.abc import Iterator
from statistics import median

from workbench.base.text import counted, quoted, some
from workbench.diagnosis.content.dead_rows import DEAD, ORPHANED, Test, state_through
from workbench.diagnosis.content.groups import Group
from workbench.diagnosis.content.profile import Profile, Tally
from workbench.diagnosis.facts import FileFacts
from workbench.diagnosis.finding import Evidence, Finding, grade, sizeable
from workbench.diagnosis.links import Link
from workbench.diagnosis.rules.fields import HASH
from workbench.diagnosis.storage import added, column_sizes
from workbench.diagnosis.tables import (
    THEN_SHRINK,
    condition,
    group_evidence,
    groups_in_words,
    part,
    place,
)

_EXAMPLES, _LEAST_STORE_SHARE, _STORE_COLUMNS = 10, 0.2, 5
_STORE = re.compile(r"(?i)(blob|content|object|payload|attribute|_data)s?$")
_OWN_NAME = re.compile(r"(?i)(path|name|title|ur[il])$")
_VERBOSE = (b"trace", b"debug", b"verbose", b"silly")
_SHARES_OF_THE_FILE = {DEAD: (0.2, 0.4), ORPHANED: (0.03, 0.1)}
_SHARES_OF_THE_ROWS = {DEAD: (0.7, 0.9), ORPHANED: (0.1, 0.5)}
_USUALLY_ONE_VALUE = re.compile(r"(?i)status|state|level|role|mode|version|model|provider|lang")


def dominant_values(facts: FileFacts) -> Iterator[Finding]:
    for profile in facts.judged_profiles():
        graded = ((_oddness(profile, each), each) for each in profile.groups.leaders(profile.rows))
        whole = profile.bytes or 1
        # Of two groups with the same bytes, the narrower says more.
        how, group = max(
            graded,
            key=lambda each: (
                round(each[0] * each[1].bytes / whole, 1),
                -each[1].rows,
            ),
            default=(0, None),
        )
        if not how or group is None:
            continue
        shown = group_evidence(facts, profile, group)
        evidence = place(facts, profile, group.dimension.column, group.dimension.path)
        evidence |= Evidence(
            value=shown["value"], rows=shown["rows"], bytes=shown["bytes"], groups=[shown]
        )
        if shown["sql"]:
            evidence["sql"] = shown["sql"]
        share = facts.share_of_rows(profile, group.bytes)
        yield Finding(
            "dominant-value",
            f"In {evidence['table']}, {groups_in_words(profile, [shown])}. With their share of "
            f"its indexes, they take {share:.0%} of the file.",
            evidence,
            f"Find what writes rows with {condition(shown)}, and store fewer or smaller ones. "
            f"Delete those that nobody needs. {THEN_SHRINK}",
            0.8 * how * share * grade(share, 0.12, 0.25) * sizeable(group.bytes),
        )


def churn(facts: FileFacts) -> Iterator[Finding]:
    """The file stays small, so the only sign is a counter far ahead of the rows."""
    for tree in facts.judged_tables():
        issued, kept, profile = tree.ids_issued or 0, tree.rows or 0, facts.profiles.get(tree.name)
        if issued <= kept or not _is_a_count(issued):
            continue
        evidence = Evidence(table=facts.tree(tree.name), ids_issued=issued, rows=kept)
        summary = (
            f"{evidence['table']} has issued {issued:,} ids and keeps {counted(kept, 'row')}"
            f"{f', {issued / kept:,.0f} to 1' if kept else ''}. "
            "Rows are written and then deleted or replaced, which wears the disk."
        )
        if profile and (leaders := profile.groups.leaders(profile.rows)[:2]):
            evidence["groups"] = [group_evidence(facts, profile, each) for each in leaders]
            summary += f" Of those kept, {groups_in_words(profile, evidence['groups'])}."
        yield Finding(
            "churn",
            summary,
            evidence,
            "Write less: stop storing what is deleted unread, or update rows in place. Pruning, "
            "VACUUM and `workbench shrink` will not help.",
            0.95
            * grade(issued / max(kept, 1), 10, 100)
            * grade(issued, 20_000, 500_000)
            * max(facts.share(facts.with_indexes(tree)), 0.3),
        )


def rows_left_behind(facts: FileFacts) -> Iterator[Finding]:
    for profile in facts.judged_profiles():
        for state in (DEAD, ORPHANED):
            found = (_left_behind(facts, profile, test, state) for test in profile.row_states)
            if worst := max(filter(None, found), key=lambda each: each.weight, default=None):
                yield worst


def _is_believed(profile: Profile, test: Test) -> bool:
    """A link that was guessed from a name, and never finds a parent, was guessed wrong."""
    is_guessed = test.links and not test.links[-1].is_declared
    return not (is_guessed and profile.row_states[test].keys() <= {ORPHANED, None})


def _in_words(facts: FileFacts, test: Test, state: int) -> str:
    if not test.links:
        return f"are marked as ended by {facts.column(test.column)}"
    steps = (f"by {facts.column(e.column)}, to a row of {facts.tree(e.parent)}" for e in test.links)
    which = "is gone" if state == ORPHANED else "is marked as ended"
    return f"belong, {' that belongs, '.join(steps)} that {which}"


def _pinning(facts: FileFacts, table: str, condition: str) -> Evidence:
    query = f"SELECT {facts.reader.key(table)} FROM {quoted(table)} AS row WHERE {condition}"
    found = facts.reader.ask(f"{query} LIMIT {_EXAMPLES}") or ()
    return Evidence(pinned_by=facts.tree(table), rowids=[rowid for (rowid,) in found])


def _left_behind(facts: FileFacts, profile: Profile, test: Test, state: int) -> Finding | None:
    left = profile.row_states[test].get(state, Tally())
    # A row's owner is its own affair if the row has a column for it.
    is_detour = test.links[1:] and test.links[-1].parent in (e.parent for e in profile.links)
    if not left.rows or is_detour or not _is_believed(profile, test):
        return None
    rows, share = min(round(left.rows), profile.rows), facts.share_of_rows(profile, left.bytes)
    evidence = place(facts, profile, test.column)
    evidence |= Evidence(rows=rows, table_rows=profile.rows, bytes=round(left.bytes))
    how = _in_words(facts, test, state)
    advice = "Delete those that nobody needs, and have queries skip the rest by a partial index."
    if test.links:
        evidence["parent"] = facts.tree(test.links[-1].parent)
        advice = "Delete them with their parents."
    if test.links[1:]:
        table = test.links[-2].parent
        evidence |= _pinning(
            facts, table, f"{state_through(facts.reader, test.links[-1:])} = {state}"
        )
        advice = (
            f"Those rows of {facts.tree(table)} keep them in use. Delete them, and all below them."
        )
    if state == ORPHANED:
        advice += " ON DELETE CASCADE needs PRAGMA foreign_keys = ON on every connection."
    fraction = rows / profile.rows
    by_bytes = share * sizeable(left.bytes) * grade(share, *_SHARES_OF_THE_FILE[state])
    # However small they are, whatever lists the table reads them all.
    by_rows = 0.25 * grade(rows, 150, 600) * grade(fraction, *_SHARES_OF_THE_ROWS[state])
    by_rows *= not test.links[1:]
    return Finding(
        "dead-rows" if state == DEAD else "orphaned-rows",
        f"In {evidence['table']}, {profile.about}{rows:,} of {profile.rows:,} rows "
        f"({fraction:.1%}) {how}. They hold {part(facts, left.bytes)}.",
        evidence,
        f"{advice} {THEN_SHRINK}",
        max(by_bytes, by_rows),
    )


def unused_shared_rows(facts: FileFacts) -> Iterator[Finding]:
    """Content that is stored once for many to point at, where no living row does any more."""
    for store in facts.judged_profiles():
        name = store.tree.name
        users = [(p, e) for p in facts.profiles.values() for e in p.links if e.parent == name]
        if not users or facts.share(store.tree.size) < _LEAST_STORE_SHARE or not _is_a_store(store):
            continue
        ended = {
            profile.tree.name: (test, state)
            for profile, _ in users
            for state in (DEAD, ORPHANED)
            for test, tallies in profile.row_states.items()
            if state in tallies and _is_believed(profile, test)
            if not test.links or test.links[0].parent != name
        }
        yield from _unused(facts, store, users, ended)


def _is_a_store(profile: Profile) -> bool:
    """Rows with a name of their own are wanted even if nothing points at them."""
    columns = profile.tree.column_bytes
    is_bare = len(columns) <= _STORE_COLUMNS and not any(map(_OWN_NAME.search, columns))
    is_named_so = any(map(HASH.search, columns)) or bool(_STORE.search(profile.tree.name))
    return is_bare and is_named_so and not profile.links


def _unused(
    facts: FileFacts,
    store: Profile,
    users: list[tuple[Profile, Link]],
    ended: dict[str, tuple[Test, int]],
) -> Iterator[Finding]:
    is_ended = {table: f"({test.sql}) IS {state}" for table, (test, state) in ended.items()}

    def is_used(*, by_the_living: bool) -> str:
        return " OR ".join(
            f"{quoted(link.key)} IN (SELECT {quoted(link.column)} FROM {quoted(p.tree.name)} AS row"
            f" WHERE NOT {is_ended.get(p.tree.name, 0) if by_the_living else 0})"
            for p, link in users
        )

    query = f"""SELECT ({is_used(by_the_living=False)}) IS 1, count(*),
        total({added(column_sizes(facts.reader, store.tree.name))}) FROM {quoted(store.tree.name)}
        WHERE ({is_used(by_the_living=True)}) IS NOT 1 GROUP BY 1"""
    for is_pinned, rows, size in facts.reader.ask(query) or ():
        evidence = Evidence(
            table=facts.tree(store.tree.name), rows=rows, table_rows=store.rows, bytes=round(size)
        )
        if is_pinned:
            table = max(ended, key=lambda each: facts.profiles[each].rows)
            evidence |= _pinning(facts, table, is_ended[table])
            how = f"only by rows of {facts.tree(table)} that {_in_words(facts, *ended[table])}"
            advice = f"Delete those rows of {facts.tree(table)}, and then all that nothing uses."
        elif rows < store.rows:
            how = f"by no row of {some(sorted({facts.tree(p.tree.name) for p, _ in users}), 3)}"
            advice = "If nothing else refers to them, as a JSON value may, delete them."
        else:
            continue
        share = facts.share_of_rows(store, size)
        yield Finding(
            "orphaned-rows",
            f"In {evidence['table']}, {rows:,} of {store.rows:,} rows are used {how}. They hold "
            f"{part(facts, size)}.",
            evidence,
            f"{advice} {THEN_SHRINK}",
            share * sizeable(size) * grade(share, _LEAST_STORE_SHARE, 0.4),
        )


def _oddness(profile: Profile, group: Group) -> float:
    """Some value always has the most. It is odd if its rows are far larger or far more."""
    rivals = profile.groups.ranked(group.dimension)[1:]
    # A random id can begin with anything, so a prefix that is seen once is no group.
    others = [each.bytes for each in rivals if each.seen > 1 or not each.dimension.is_prefix]
    fraction, size = group.bytes / (profile.bytes or 1), group.bytes / group.rows
    usual = max(profile.bytes - group.bytes, 1) / max(profile.rows - group.rows, 1)
    larger = grade(size, 2000, 8000) * grade(size / usual, 6, 20)
    more = grade(len(others), 4, 10) * grade(group.bytes / (median(others or [1]) or 1), 15, 50)
    if _USUALLY_ONE_VALUE.search(group.dimension.name):
        more = 0
    is_verbose = isinstance(group.value, bytes) and group.value.lower() in _VERBOSE
    return max(larger, more, is_verbose) * grade(fraction, 0.2, 0.4)


def _is_a_count(id: int) -> bool:
    """A program may choose its own ids: seconds since 1970, finer times, or hashes."""
    return id < 1.4e9 or 2.1e9 < id < 1e12


RULES = (dominant_values, churn, rows_left_behind, unused_shared_rows)
