"""The diagnosis of one of T3's databases, or of its event log alone."""

from collections.abc import Iterator
from pathlib import Path

from workbench.diagnosis.examine import file_overview, file_totals, storage_panel
from workbench.diagnosis.finding import Layout, Panel, Record
from workbench.diagnosis.names import Names, Vocabulary
from workbench.diagnosis.reader import Reader
from workbench.diagnosis.result import Diagnosis
from workbench.diagnosis.unexamined import QUERIES, listed, unexamined_in
from workbench.results.metrics import show_bytes
from workbench.t3.diagnosis import schema
from workbench.t3.diagnosis.backlog import KNOWN_PROJECTORS
from workbench.t3.diagnosis.facts import Facts, gather
from workbench.t3.diagnosis.opening import open_for_diagnosis
from workbench.t3.diagnosis.ranking import findings
from workbench.t3.diagnosis.schema import EVENTS
from workbench.t3.diagnosis.tables import ledger, tables_of
from workbench.t3.measuring.fields import KNOWN_KEYS
from workbench.t3.workloads.vocabulary import WORDS
from workbench.text import counted


def examine_log(path: Path, reader: Reader | None, names: Names, *, full: bool) -> Diagnosis:
    """With no reader, the file is not a database."""
    names.known = _vocabulary()
    with open_for_diagnosis(path, reader) as opened:
        facts = gather(opened, names, full=full)
        tables, found = tables_of(facts), findings(facts)
        unexamined = list(dict.fromkeys([*facts.unexamined, *_unexamined(facts)]))
    totals = _totals(facts)
    layout = _layout(facts, totals)
    return Diagnosis(
        names.file(path.name), totals, found, tables, unexamined, ledger(facts), layout
    )


def _vocabulary() -> Vocabulary:
    expected = schema.expected()
    columns = (name for names in expected.columns.values() for name in names)
    return Vocabulary({*expected.names, *columns, *KNOWN_PROJECTORS}, KNOWN_KEYS, WORDS)


def _layout(facts: Facts, totals: Record) -> Layout:
    overview = (
        f"{counted(totals['events'], 'event')} in {counted(totals['threads'], 'thread')}, with "
        f"{show_bytes(totals['payload_bytes'])} of payloads; the largest is "
        f"{show_bytes(totals['largest_event_bytes'])}."
    )
    payloads = "all payloads", totals["payload_bytes"], "payload bytes, as UTF-8"
    return Layout(
        f"{overview} {file_overview(facts.storage)}" if facts.opened.is_database else overview,
        ("storage", "paths", "threads", "serving"),
        (
            storage_panel(facts.storage),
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
    return totals | file_totals(storage) if facts.opened.is_database else totals


def _unexamined(facts: Facts) -> Iterator[str]:
    reader = facts.opened.reader
    if skipped_events := facts.excerpts.skipped:
        yield (
            f"Costs leave out {counted(len(skipped_events), 'event')} that T3 could not decode, "
            f"from sequence {min(skipped_events)}."
        )
    if not facts.opened.is_database:
        yield "A JSON Lines log has no tables, indexes or projectors."
        yield QUERIES
        return
    if "payload_json" not in reader.columns.get(EVENTS, ()):
        yield "Events: there is no log with payloads."
    if facts.pruned:
        yield (
            "Events that were pruned from the log. Sizes by event, path and thread are of those "
            "that remain, and the cost of opening a thread comes from the file's tables."
        )
    if absent := schema.absent_parts(reader):
        yield f"Absent from this file: {listed(absent)}."
    yield from unexamined_in(facts.file)
