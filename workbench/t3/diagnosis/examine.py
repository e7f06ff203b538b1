"""From one of T3's files to its diagnosis."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from workbench.base.text import counted, show_bytes
from workbench.diagnosis import rules as general_rules
from workbench.diagnosis.examine import (
    QUERIES,
    apply_rules,
    dated,
    file_overview,
    file_totals,
    listed,
    ranked,
    storage_panel,
    unexamined_in,
    with_shrink_caveat,
)
from workbench.diagnosis.finding import ComparedTable, Finding, Layout, Panel, Record
from workbench.diagnosis.names import Names, Vocabulary
from workbench.diagnosis.reader import Reader
from workbench.diagnosis.result import Diagnosis
from workbench.t3.diagnosis import rules, schema
from workbench.t3.diagnosis.evidence import with_sql
from workbench.t3.diagnosis.facts import Facts, gather, open_for_diagnosis
from workbench.t3.diagnosis.tables import finest_rows, tables_of
from workbench.t3.files.homes import stale_warning
from workbench.t3.files.known_schema import COLUMNS, EVENTS, HANDLED_TYPES, JSON_KEYS, V2_PROJECTOR
from workbench.t3.files.vocabulary import WORDS

_STALE = "The live database: this is the copy that T3's upgrade left beside statev2.sqlite."
_NOT_A_LOG = "FILE is the database that this log came from, since shrink does not take a log."
# These say only that something is large or frequent. A worse finding about it has said why.
_SYMPTOMS = ("repeated-content", "bulky-field", "event-storm", "sudden-growth")
_COMPARED = (
    ComparedTable("kinds", "events", ["type", "kind"], lists_all=True),
    ComparedTable("paths", "path", ["path"], lists_all=True),
    ComparedTable("threads", "thread", ["thread"], lists_all=True),
)


def findings(facts: Facts) -> list[Finding]:
    """The worst first, without those that only repeat a worse one."""
    own = [replace(e, evidence=with_sql(facts, e.evidence)) for e in apply_rules(rules, facts)]
    said = {(each.cause, each.evidence.get("table")) for each in own}
    general = (
        each
        for each in apply_rules(general_rules, facts.file)
        if (each.cause, each.evidence.get("table")) not in said
    )
    kept, explained = [], set()
    for finding in ranked(chain(own, general)):
        topic = finding.evidence.get("type"), finding.evidence.get("kind")
        if finding.cause not in _SYMPTOMS or topic not in explained or topic == (None, None):
            kept.append(finding)
        explained.add(topic)
    return kept if facts.opened.is_database else [with_shrink_caveat(e, _NOT_A_LOG) for e in kept]


def examine_log(path: Path, reader: Reader | None, names: Names, *, full: bool) -> Diagnosis:
    """With no reader, the file is not a database."""
    names.known = _vocabulary()
    with open_for_diagnosis(path, reader) as opened:
        facts = gather(opened, names, full=full)
        tables, found = tables_of(facts), findings(facts)
        unexamined = list(dict.fromkeys([*facts.unexamined, *_unexamined(facts)]))
    totals = _totals(facts)
    layout = _layout(facts, totals)
    if stale_warning(path):
        unexamined.insert(0, _STALE)
    diagnosis = Diagnosis(
        names.file(path.name), totals, found, tables, unexamined, finest_rows(facts), layout
    )
    return diagnosis if reader else dated(diagnosis, path, names)


def _vocabulary() -> Vocabulary:
    columns = (name for names in COLUMNS.values() for name in names)
    return Vocabulary({*schema.NAMES, *columns, *HANDLED_TYPES, V2_PROJECTOR}, JSON_KEYS, WORDS)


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
        compared=_COMPARED,
        numbered_nouns=("thread", "projector"),
    )


def _totals(facts: Facts) -> Record:
    storage, scan = facts.storage, facts.scan
    totals = {
        "events": facts.total.events,
        "payload_bytes": facts.total.bytes,
        "threads": len(facts.threads),
        "largest_event_bytes": max((each.size for each in scan.largest), default=0),
        "largest_page_bytes": scan.largest_page_bytes,
        "duplicated_bytes": scan.contents.repeated.total(),
    }
    return totals | file_totals(storage) if facts.opened.is_database else totals


def _unexamined(facts: Facts) -> Iterator[str]:
    reader = facts.opened.reader
    if skipped_events := facts.excerpts and facts.excerpts.skipped:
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
