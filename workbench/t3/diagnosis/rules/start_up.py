"""Causes that can stop a server, or keep it from starting: broken rows, absent keys and lag."""

from collections.abc import Iterator
from operator import itemgetter

from workbench.base.text import counted, show_bytes, some
from workbench.diagnosis.finding import FAINTEST, Finding, grade
from workbench.t3.diagnosis.evidence import LogEvidence, about, many
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.diagnosis.scan import MOST_EXAMPLES, totals
from workbench.t3.files.known_schema import EVENTS, PAGE_ROWS, V2_PROJECTOR

_REPLAYED_EVENTS, _MOST_SLIPS = 100, 2
_OTHER_SCHEMA = "The keys of some v2 events, which follow another schema than the one we know."


def missing_keys(facts: Facts) -> Iterator[Finding]:
    """One finding for each type of event, led by the key that most of them lack."""
    types = totals(facts.entries, lambda each: (each.topic[0], each.is_v2))
    for (type, is_v2), absences in facts.scan.absences.items():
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
        where = "all" if len(absence.threads) == 1 else "most"
        others = f" Some also lack {some(paths[1:], 4)}." if paths[1:] else ""
        yield Finding(
            "missing-key",
            f"{absence.events:,} of {events:,} {evidence['type']} events lack the key "
            f"{paths[0]}, which T3 requires. They run from sequence {absence.sequences[0]:,} to "
            f"{absence.last:,}{f', {where} in thread {thread}' if thread else ''}.{others}",
            evidence,
            "The JSON is valid, but a replay fails on the first of them, and that can keep the "
            "server from starting. On a copy, add the key to those rows with json_insert: null, "
            "if it may be null.",
            weight=2.5,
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
        yield _unreadable(evidence, tree.bad_json)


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
    is_v1 = worst.projector != V2_PROJECTOR
    yield Finding(
        "projector-lag",
        f"Projector {evidence['projector']} is {counted(behind.events, 'event')} behind{needed}. "
        f"The next start-up reads {show_bytes(behind.bytes)} for it; the log's largest page of "
        f"{PAGE_ROWS} events is {show_bytes(page_bytes)}.",
        evidence,
        "Let one start-up finish, with a larger heap if it crashes. A replay should release each "
        "page, limit pages by bytes, and read only the types that the projector handles.",
        weight=weight,
        saving=facts.saving("one pass", thread, last, last - _REPLAYED_EVENTS) if is_v1 else None,
    )


RULES = (unreadable_rows, missing_keys, projector_lag)
