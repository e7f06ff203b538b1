"""Causes that can stop a server, or keep it from starting: rows that it cannot read, and lag."""

from collections.abc import Iterator
from operator import itemgetter

from workbench.base.text import counted, show_bytes, some
from workbench.diagnosis.finding import FAINTEST, Finding, grade
from workbench.diagnosis.storage import MOST_FAULTY
from workbench.diagnosis.tables import field_name
from workbench.t3.diagnosis.events import FaultyEvents, required_of
from workbench.t3.diagnosis.evidence import LogEvidence, about, many
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.diagnosis.scan import MOST_EXAMPLES, totals
from workbench.t3.diagnosis.values import Check, Stored, stored_in
from workbench.t3.files.known_schema import (
    ACTIVITIES,
    EVENTS,
    GENERATION,
    IS_V2,
    PAGE_ROWS,
    V1_MESSAGES,
    V2_PROJECTOR,
)
from workbench.t3.files.migrations import line_of

_REPLAYED_EVENTS, _MOST_SLIPS = 100, 2
_OTHER_SCHEMA = "The keys of some v2 events, which follow another schema than the one we know."


def missing_keys(facts: Facts) -> Iterator[Finding]:
    """One finding for each type of event, led by the key that most of them lack."""
    types = totals(facts.entries, lambda each: (each.topic[0], each.is_v2))
    for (type, is_v2), faults in facts.scan.faults.items():
        if not (absences := {each.path: found for each, found in faults.items() if each.is_absent}):
            continue
        paths = sorted(absences, key=lambda path: -absences[path].events)
        absence, events = absences[paths[0]], types[type, is_v2].events
        # v2's schema still moves from build to build, and a slip loses only a key or two.
        if is_v2 and (len(paths) > _MOST_SLIPS or absence.events == events):
            facts.unexamined.append(_OTHER_SCHEMA)
            continue
        thread = facts.thread(absence.threads.most_common(1)[0][0])
        evidence = about(facts, (type, None, None), path=paths[0], paths=paths, thread=thread)
        evidence |= LogEvidence(
            rows=absence.events,
            events=events,
            sequences=absence.sequences,
            last_sequence=absence.last,
            threads=len(absence.threads),
        )
        mendings = (_mending(facts, type, path, absences[path]) for path in paths if not is_v2)
        evidence["fix_sql"] = [statement for each in mendings for statement in each]
        where = "all" if len(absence.threads) == 1 else "most"
        others = f" Some also lack {some(paths[1:], 4)}." if paths[1:] else ""
        yield Finding(
            "missing-key",
            f"{absence.events:,} of {events:,} {evidence['type']} events lack the key "
            f"{paths[0]}, which T3 requires. They run from sequence {absence.sequences[0]:,} to "
            f"{absence.last:,}{f', {where} in thread {thread}' if thread else ''}.{others}",
            evidence,
            "The JSON is valid, but a replay fails on the first of them, and that can keep the "
            "server from starting. Add the key to those rows: null, if it may be null.",
            weight=2.5,
        )


def _in_payload(type: bytes, path: str) -> Stored:
    required = required_of(type, is_v2=False)
    check = required and required.check_at(path)
    return Stored(EVENTS, "payload_json", path, check or Check((), None))


def _mending(facts: Facts, type: bytes, path: str, found: FaultyEvents) -> list[str]:
    stored = _in_payload(type, path)
    if not facts.opened.is_database:
        return []
    if found.events == len(found.sequences):
        return stored.mending(f"sequence IN ({', '.join(map(str, found.sequences))})")
    rows = (
        f"sequence BETWEEN {found.sequences[0]} AND {found.last} AND event_type = '{type.decode()}'"
    )
    if GENERATION in facts.opened.reader.columns[EVENTS]:
        rows += f" AND NOT ({IS_V2})"
    return stored.mending(f"{rows} AND {stored.refusal}")


def refused_values(facts: Facts) -> Iterator[Finding]:
    for (type, _), faults in facts.scan.faults.items():
        for (path, is_absent), found in faults.items():
            if not is_absent:
                evidence = about(facts, (type, None, None), rows=found.events)
                evidence |= LogEvidence(sequences=found.sequences, last_sequence=found.last)
                evidence["fix_sql"] = _mending(facts, type, path, found)
                yield _refused(facts, _in_payload(type, path), evidence)
    reader = facts.opened.reader
    for stored in stored_in(reader):
        if not (faulty := facts.storage.by_name[stored.table].faulty):
            continue
        key = "sequence" if stored.table == EVENTS else "rowid"
        among = f"{key} IN ({', '.join(map(str, faulty))}) AND {stored.refusal}"
        rowids = [n for (n,) in reader.ask(f"SELECT {key} FROM {stored.table} WHERE {among}") or ()]
        if not rowids:
            continue
        evidence = LogEvidence(table=stored.table, column=stored.column, rows=len(rowids))
        if stored.table == EVENTS:
            evidence |= LogEvidence(sequences=rowids[:MOST_EXAMPLES], last_sequence=rowids[-1])
        else:
            evidence["rowids"] = rowids[:MOST_EXAMPLES]
        rows = stored.refusal
        if len(faulty) >= MOST_FAULTY:
            facts.unexamined.append(
                f"Refused values in {stored.table}, after {MOST_FAULTY:,} rows."
            )
        elif len(rowids) <= MOST_EXAMPLES and stored.table == EVENTS:  # VACUUM moves other rowids
            rows = f"sequence IN ({', '.join(map(str, rowids))})"
        evidence["fix_sql"] = stored.mending(rows) if facts.opened.is_database else []
        yield _refused(facts, stored, evidence)


def _refused(facts: Facts, stored: Stored, evidence: LogEvidence) -> Finding:
    weight, effect = 2.6, "Start-up reads this table, and fails on it."
    first = f"rowid {evidence['rowids'][0]}" if "rowids" in evidence else ""
    if stored.table == EVENTS:
        first = f"sequence {evidence['sequences'][0]}"
        effect = (
            "A replay fails on it, as when an update of T3 adds a projector that starts from 0."
        )
        if behind := [each for each in facts.backlogs if each.cursor < evidence["last_sequence"]]:
            reader = min(behind, key=lambda each: each.cursor)
            name = evidence["projector"] = facts.names.component("projector", reader.projector)
            effect = f"Start-up replays it for {name}, which is at {reader.cursor:,}, and fails."
    elif stored.table in (ACTIVITIES, V1_MESSAGES):
        weight, effect = 0.5, "T3 starts, but cannot open that thread."
    if line_of(facts.migrations) is None:
        weight = 0.1
        effect = "The file is from a later build or a fork, which may well accept it."
    if stored.path:
        evidence["path"] = stored.path
    change = "removes the key" if stored.check.stand_in == "" else "puts in a value that T3 accepts"
    return Finding(
        "refused-value",
        f"{field_name(evidence)} has a value that T3's decoder refuses, in "
        f"{counted(evidence['rows'], 'row')}. The first is {first}. It must be "
        f"{stored.check.wanted}. {effect}",
        evidence,
        "Correct the value, and keep the row: deleting an event can break a later one."
        + (f" The SQL {change}, and the old value is lost." if evidence["fix_sql"] else ""),
        weight,
    )


def unreadable_rows(facts: Facts) -> Iterator[Finding]:
    scan = facts.scan
    sequences, lines = sorted(scan.unreadable + scan.contents.too_deep), facts.opened.bad_lines
    if sequences:
        yield _unreadable(LogEvidence(table=EVENTS, sequences=sequences[:MOST_EXAMPLES]), sequences)
    if lines:
        yield _unreadable(LogEvidence(table="the log", lines=lines[:MOST_EXAMPLES]), lines)
    for tree in (tree for tree in facts.storage.trees if tree.bad_json):
        evidence = LogEvidence(table=facts.tree(tree.name), rowids=tree.bad_json[:MOST_EXAMPLES])
        evidence["fix_sql"] = [*_replacing_broken_json(facts, tree.name, tree.bad_json)]
        yield _unreadable(evidence, tree.bad_json)


def _replacing_broken_json(facts: Facts, table: str, rowids: list[int]) -> Iterator[str]:
    """In the columns that T3 can do without."""
    among = f"rowid IN ({', '.join(map(str, rowids[:MOST_FAULTY]))})"
    for stored in stored_in(facts.opened.reader):
        broken = f"NOT json_valid(coalesce({stored.column}, 0))"
        query = f"SELECT 1 FROM {table} WHERE {among} AND {broken} LIMIT 1"
        is_whole = stored.table == table and (stored.path == "" or stored.whole)
        if is_whole and facts.opened.reader.ask(query):
            yield from stored.mending(broken)


def _unreadable(evidence: LogEvidence, numbers: list[int]) -> Finding:
    count = evidence["rows"] = len(numbers)
    fault = (
        f"{counted(count, 'line')} of the log with no event, or a repeated one"
        if "lines" in evidence
        else f"{counted(count, 'row')} of {evidence['table']} with broken JSON, or the wrong kind"
    )
    return Finding(
        "unreadable-rows",
        f"Found {fault}. The first is number {numbers[0]}.",
        evidence,
        "A replay or a read that reaches one will fail. Repair or delete them, on a copy.",
        weight=3,
    )


def projector_lag(facts: Facts) -> Iterator[Finding]:
    worst = max(facts.backlogs, key=lambda each: each.behind.bytes, default=None)
    if worst is None:
        return
    behind, page_bytes = worst.behind, facts.scan.largest_page_bytes
    heavy = min(facts.total.bytes / 10 + 1, 10e6)
    weight = 2 * max(many(behind.events), grade(behind.bytes, heavy / 2, heavy))
    if weight < FAINTEST:
        return
    evidence = LogEvidence(
        projector=facts.names.component("projector", worst.projector),
        cursor=worst.cursor,
        lag_events=behind.events,
        lag_bytes=behind.bytes,
        needed_events=worst.needed_events,
        largest_page_bytes=page_bytes,
    )
    needed = (
        f", of which it needs {worst.needed_events or 0:,}"
        if worst.needed_events is not None
        else ""
    )
    thread, last = max(
        ((id, own.last) for id, own in facts.threads.items()), key=itemgetter(1), default=("", 0)
    )
    refused = [found.last for each in facts.scan.faults.values() for found in each.values()]
    refused += [*facts.scan.unreadable, *facts.storage.by_name[EVENTS].faulty]
    first_step = "Let"
    if max(refused, default=0) > worst.cursor:
        first_step = "First mend the events that T3 cannot decode, which stop the replay. Then let"
    is_v1 = worst.projector != V2_PROJECTOR
    yield Finding(
        "projector-lag",
        f"Projector {evidence['projector']} is {counted(behind.events, 'event')} behind{needed}. "
        f"The next start-up reads {show_bytes(behind.bytes)} for it; the log's largest page of "
        f"{PAGE_ROWS} events is {show_bytes(page_bytes)}.",
        evidence,
        f"{first_step} one start-up finish, with a larger heap if it crashes. A replay should "
        "release each page, limit pages by bytes, and read only the types that it handles.",
        weight=weight,
        saving=facts.saving("one pass", thread, last, last - _REPLAYED_EVENTS) if is_v1 else None,
    )


RULES = (unreadable_rows, missing_keys, refused_values, projector_lag)
