"""Causes in the file rather than in its events: damage, lag, indexes and wasted space."""

from collections.abc import Iterator
from operator import itemgetter

from workbench.diagnosis.backlog import V2_PROJECTOR
from workbench.diagnosis.causes.wording import LEAST_BYTES, LEAST_EVENTS, size
from workbench.diagnosis.census import MOST_EXAMPLES
from workbench.diagnosis.facts import Facts
from workbench.diagnosis.reader import EVENTS
from workbench.diagnosis.result import Finding
from workbench.diagnosis.tables import projectors
from workbench.pipeline.store.log import PAGE_ROWS
from workbench.studies.cures import ONE_PASS
from workbench.text import counted, some

_LEAST_WAL_BYTES, _REPLAYED_EVENTS = 8_000_000, 100
_MOST_ENVELOPE_BYTES = 1000  # an event's ids, type, time and metadata are usually under half that
_LEAST_ROWS = {"scan": 200, "sort": 2000}


def damage(facts: Facts) -> Iterator[Finding]:
    storage = facts.storage
    trees = [facts.tree(tree.name) for tree in storage.trees if tree.is_damaged]
    lost = sum(tree.lost_rows or 0 for tree in storage.trees)
    if trees or storage.missing_bytes or storage.passes_check is False:
        yield Finding(
            "damaged-pages",
            "The file is damaged."
            + f" It is cut off, {size(storage.missing_bytes)} short." * bool(storage.missing_bytes)
            + f" Pages of {some(trees, 3)} cannot be read." * bool(trees)
            + f" The totals lack at least {counted(lost, 'row')}." * bool(lost),
            {"tables": trees, "lost_rows": lost, "missing_bytes": storage.missing_bytes},
            "If this is a copy, it may be unfinished: copy it again. " * bool(storage.missing_bytes)
            + "Stop the server. Restore a backup, or run the sqlite3 shell's .recover on a copy.",
            weight=4,
        )


def unreadable_rows(facts: Facts) -> Iterator[Finding]:
    census = facts.census
    places = [
        (EVENTS, "sequences", sorted(census.unreadable + census.contents.too_deep)),
        ("the log", "lines", facts.opened.bad_lines),
        *((facts.tree(tree.name), "rowids", tree.bad_json) for tree in facts.storage.trees),
    ]
    for table, unit, examples in places:
        if count := len(examples):
            fault = (
                f"{counted(count, 'line')} of the log with no event, or a repeated one"
                if unit == "lines"
                else f"{counted(count, 'row')} of {table} with broken JSON, or the wrong kind"
            )
            yield Finding(
                "unreadable-rows",
                f"Found {fault}. The first is number {examples[0]}.",
                {"table": table, "rows": count, unit: examples[:MOST_EXAMPLES]},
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
    evidence = next(projectors(facts)) | {"largest_page_bytes": page_bytes}
    needed = f", of which it needs {worst.needed_events or 0:,}" * (worst.needed_events is not None)
    thread, last = max(
        ((id, own.last) for id, own in facts.threads.items()), key=itemgetter(1), default=("", 0)
    )
    is_v1 = worst.projector != V2_PROJECTOR
    yield Finding(
        "projector-lag",
        f"Projector {evidence['projector']} is {counted(behind.events, 'event')} behind{needed}. "
        f"The next start-up reads {size(behind.bytes)} for it; the log's largest page of "
        f"{PAGE_ROWS} events is {size(page_bytes)}.",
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
                {"table": tree.name, "rows": tree.rows, "indexes": [e.statement for e in missing]},
                f"Update T3, or test this with `workbench try-fix`: {worst.statement}",
                weight=0.6 if scans else 0.2,
            )


def free_pages(facts: Facts) -> Iterator[Finding]:
    free, whole = facts.storage.free_bytes, facts.storage.file_bytes + facts.storage.wal_bytes
    if free >= max(LEAST_BYTES, whole / 4):
        yield Finding(
            "free-pages",
            f"{size(free)} ({free / whole:.0%} of the file) is free pages, left by deleted rows.",
            {"free_bytes": free, "file_bytes": facts.storage.file_bytes},
            "Stop the server and run VACUUM, which needs room for a second copy of the live data.",
            weight=free / whole,
        )


def large_wal(facts: Facts) -> Iterator[Finding]:
    wal, file = facts.storage.wal_bytes, facts.storage.file_bytes
    if wal >= max(_LEAST_WAL_BYTES, min(file / 5, 256e6)):
        yield Finding(
            "large-wal",
            f"The write-ahead log is {size(wal)}, beside a file of {size(file)}. "
            "SQLite normally keeps it near 4 MB.",
            {"wal_bytes": wal, "file_bytes": file},
            "Close any program that holds a read open, then run PRAGMA wal_checkpoint(TRUNCATE). "
            "Never delete the -wal file: it holds committed rows.",
            weight=0.8 * wal / (wal + file),
        )


def bulky_envelopes(facts: Facts) -> Iterator[Finding]:
    """The log should be mostly payloads."""
    sizes = facts.storage.content_bytes
    beside = sizes.get(EVENTS, 0) - facts.total.bytes
    usual_beside = _MOST_ENVELOPE_BYTES * facts.total.events
    if facts.total.events and beside - usual_beside >= max(LEAST_BYTES, sizes[EVENTS] / 4):
        yield Finding(
            "bulky-table",
            f"Table {EVENTS} holds {size(beside)} outside its payloads, "
            f"{size(beside / facts.total.events)} to an event.",
            {"table": EVENTS, "content_bytes": sizes[EVENTS], "beside_payloads_bytes": beside},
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
                f"Table {facts.tree(name)} holds {size(content)}, {share:.0%} of all content. "
                "The event log does not account for that.",
                {"table": facts.tree(name), "content_bytes": content},
                "Find what writes to it, and whether anything reads or prunes its old rows.",
                weight=share,
            )
