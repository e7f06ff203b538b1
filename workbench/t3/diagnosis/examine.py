"""From a source to its diagnosis."""

from collections.abc import Iterator
from pathlib import Path

from workbench.diagnosis.finding import Layout, Panel, Record
from workbench.diagnosis.result import Diagnosis
from workbench.results.metrics import show
from workbench.t3.diagnosis import schema
from workbench.t3.diagnosis.facts import Facts, gather
from workbench.t3.diagnosis.names import Anonymous, Names
from workbench.t3.diagnosis.opening import open_for_diagnosis
from workbench.t3.diagnosis.ranking import findings
from workbench.t3.diagnosis.schema import EVENTS
from workbench.t3.diagnosis.tables import ledger, tables_of
from workbench.text import counted, some

_MOST_NAMED = 8


def diagnose(source: str | Path, *, anonymous: bool = False, full: bool = False) -> Diagnosis:
    """Find what makes a T3 database, or an event log, slow or large. The source is only read.

    Totals are always exact. Unless `full` is set, a large log's JSON paths come from a sample, and
    its costs from excerpts. An `anonymous` diagnosis has no ids, and no keys but T3's own.
    """
    return examine(Path(source), Anonymous() if anonymous else Names(), full=full)


def examine(path: Path, names: Names, *, full: bool = False) -> Diagnosis:
    with open_for_diagnosis(path.expanduser()) as opened:
        written_at = opened.reader.path.stat().st_mtime_ns
        facts = gather(opened, names, full=full)
        tables, found = tables_of(facts), findings(facts)
        if not opened.reader.in_use and opened.reader.path.stat().st_mtime_ns != written_at:
            facts.unexamined.append("A server opened the file meanwhile. Run this again.")
        unexamined = list(dict.fromkeys([*_unexamined(facts), *facts.unexamined]))
    totals = _totals(facts)
    return Diagnosis(
        names.file(path.name), totals, found, tables, unexamined, ledger(facts), _layout(totals)
    )


def _layout(totals: Record) -> Layout:
    sizes = {name: show(value, "bytes") for name, value in totals.items()}
    overview = (
        f"{counted(totals['events'], 'event')} in {counted(totals['threads'], 'thread')}, with "
        f"{sizes['payload_bytes']} of payloads; the largest is {sizes['largest_event_bytes']}."
    )
    file = " The file is {file_bytes}, with {free_bytes} free and {wal_bytes} of WAL."
    on_disk = totals.get("file_bytes", 0) + totals.get("wal_bytes", 0)
    payloads = "all payloads", totals["payload_bytes"], "payload bytes, as UTF-8"
    return Layout(
        overview + (file.format_map(sizes) if "file_bytes" in sizes else ""),
        ("storage", "paths", "threads", "serving"),
        (
            Panel("storage", ["name"], "table or index", "the file", on_disk, "bytes on disk"),
            Panel("kinds", ["kind", "type"], "kind of event", *payloads),
            Panel("paths", ["path"], "JSON path", *payloads),
            Panel("threads", ["thread", "state"], "thread", *payloads),
        ),
        has_content=bool(totals["events"]),
    )


def _totals(facts: Facts) -> Record:
    storage, census = facts.storage, facts.census
    totals = {
        "events": facts.total.events,
        "payload_bytes": facts.total.bytes,
        "threads": len(facts.threads),
        "largest_event_bytes": max((each.size for each in census.largest), default=0),
        "largest_page_bytes": census.largest_page_bytes,
        "duplicated_bytes": census.contents.repeated.total(),
    }
    if facts.opened.is_database:
        totals |= {
            name: getattr(storage, name) for name in ("file_bytes", "free_bytes", "wal_bytes")
        }
    return totals


def _unexamined(facts: Facts) -> Iterator[str]:
    reader, trees = facts.opened.reader, facts.storage.trees
    if skipped_events := facts.excerpts.skipped:
        yield (
            f"Costs leave out {counted(len(skipped_events), 'event')} that T3 could not decode, "
            f"from sequence {min(skipped_events)}."
        )
    if not facts.opened.is_database:
        yield "A JSON Lines log has no tables, indexes or projectors."
        return
    if "payload_json" not in reader.columns.get(EVENTS, ()):
        yield "Events: there is no log with payloads."
    if absent := schema.absent_parts(reader):
        yield f"Absent from this file: {some(absent, _MOST_NAMED)}."
    if skipped := [facts.tree(t.name) for t in trees if t.name == t.table and t.rows is None]:
        yield f"The rows of tables without rowids: {some(skipped, _MOST_NAMED)}."
    if unweighed := [facts.tree(tree.name) for tree in trees if tree.disk_bytes is None]:
        why = "the file is in use" if reader.in_use else "of damage, or SQLite lacks dbstat"
        yield f"Sizes on disk, because {why}: {some(unweighed, _MOST_NAMED)}."
    if facts.storage.passes_check is None:
        yield "SQLite's own quick_check, which is one long read."
