"""Causes in the file rather than in its events: broken rows, lag, indexes and bulky tables."""

from collections.abc import Iterator
from operator import itemgetter

from workbench.diagnosis.applying import LEAST_BYTES
from workbench.diagnosis.finding import Finding
from workbench.results.metrics import show_bytes
from workbench.t3.diagnosis.backlog import KNOWN_PROJECTORS, V2_PROJECTOR
from workbench.t3.diagnosis.census import MOST_EXAMPLES
from workbench.t3.diagnosis.evidence import LogEvidence
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.diagnosis.schema import EVENTS
from workbench.t3.diagnosis.wording import LEAST_EVENTS
from workbench.t3.measuring.fixes import ONE_PASS
from workbench.t3.pipeline.store.log import PAGE_ROWS
from workbench.text import counted

_REPLAYED_EVENTS = 100
_MOST_ENVELOPE_BYTES = 1000  # an event's ids, type, time and metadata are usually under half that
_LEAST_ROWS = {"scan": 200, "sort": 2000}


def unreadable_rows(facts: Facts) -> Iterator[Finding]:
    census = facts.census
    sequences, lines = sorted(census.unreadable + census.contents.too_deep), facts.opened.bad_lines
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
    behind, page_bytes = worst.behind, facts.census.largest_page_bytes
    if behind.events < LEAST_EVENTS and behind.bytes < min(facts.total.bytes / 10 + 1, 10e6):
        return
    evidence = LogEvidence(
        projector=facts.names.in_schema(worst.projector, KNOWN_PROJECTORS, "projector"),
        cursor=worst.cursor,
        lag_events=behind.events,
        lag_bytes=behind.bytes,
        needed_events=worst.needed_events,
        largest_page_bytes=page_bytes,
    )
    needed = f", of which it needs {worst.needed_events or 0:,}" * (worst.needed_events is not None)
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
        weight=2,
        saving=facts.saving(ONE_PASS, thread, last, last - _REPLAYED_EVENTS) if is_v1 else None,
    )


def missing_indexes(facts: Facts) -> Iterator[Finding]:
    for tree in facts.storage.trees:
        missing = [each for each in facts.missing_indexes if each.table == tree.name]
        if any((tree.rows or 0) >= _LEAST_ROWS[each.effect] for each in missing):
            worst = max(missing, key=lambda each: (each.effect == "scan", len(each.columns)))
            scans = worst.effect == "scan"
            effect = "reads the whole table" if scans else "sorts or filters all that match"
            yield Finding(
                "missing-index",
                f"{tree.name} has {tree.rows:,} rows and no index on ({', '.join(worst.columns)}). "
                f"A lookup by {worst.columns[0]} {effect}.",
                LogEvidence(
                    table=tree.name,
                    rows=tree.rows or 0,
                    indexes=[each.statement for each in missing],
                ),
                f"Update T3, or test this with `workbench try-fix`: {worst.statement}",
                weight=0.6 if scans else 0.2,
            )


def bulky_envelopes(facts: Facts) -> Iterator[Finding]:
    """The log should be mostly payloads."""
    sizes = facts.storage.content_bytes
    beside = sizes.get(EVENTS, 0) - facts.total.bytes
    usual_beside = _MOST_ENVELOPE_BYTES * facts.total.events
    if facts.total.events and beside - usual_beside >= max(LEAST_BYTES, sizes[EVENTS] / 4):
        yield Finding(
            "bulky-table",
            f"Table {EVENTS} holds {show_bytes(beside)} outside its payloads, "
            f"{show_bytes(beside / facts.total.events)} to an event.",
            LogEvidence(table=EVENTS, content_bytes=sizes[EVENTS], beside_payloads_bytes=beside),
            "Find what fills metadata_json, or another of its columns. Every replay reads them.",
            weight=beside / sum(sizes.values()),
        )


def bulky_tables(facts: Facts) -> Iterator[Finding]:
    """Projections copy the log, so none should outweigh it."""
    sizes = facts.storage.content_bytes
    for name, content in sizes.items():
        copies_the_log = name.startswith(("projection_", "orchestration_"))
        usual = 1.2 * sizes.get(EVENTS, 0) if copies_the_log else 0.3 * sum(sizes.values())
        if name != EVENTS and content >= max(usual, LEAST_BYTES):
            share = content / sum(sizes.values())
            yield Finding(
                "bulky-table",
                f"Table {facts.tree(name)} holds {show_bytes(content)}, {share:.0%} of all "
                "content. "
                "The event log does not account for that.",
                {"table": facts.tree(name), "content_bytes": content},
                "Find what writes to it, and whether anything reads or prunes its old rows.",
                weight=share,
            )


RULES = (unreadable_rows, projector_lag, missing_indexes, bulky_envelopes, bulky_tables)
