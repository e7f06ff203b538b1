"""From one of T3's files to its diagnosis."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from workbench.base.place import Place
from workbench.base.text import counted, show_bytes
from workbench.diagnosis import rules as general_rules
from workbench.diagnosis.examine import (
    QUERIES,
    apply_rules,
    examine_file,
    file_overview,
    file_totals,
    listed,
    ranked,
    storage_panel,
    unexamined_in,
)
from workbench.diagnosis.finding import Finding, Layout, Panel, Record
from workbench.diagnosis.names import Names, Vocabulary, names_for
from workbench.diagnosis.reader import Reader
from workbench.diagnosis.result import Diagnosis
from workbench.sqlite.files import database_in, explaining_sql, readable
from workbench.t3.diagnosis import rules, schema
from workbench.t3.diagnosis.evidence import with_sql
from workbench.t3.diagnosis.facts import KNOWN_PROJECTORS, Facts, gather, open_for_diagnosis
from workbench.t3.diagnosis.schema import EVENTS
from workbench.t3.diagnosis.tables import ledger, tables_of
from workbench.t3.files.homes import live_database, stale_warning
from workbench.t3.files.vocabulary import WORDS
from workbench.t3.measuring.readings import KNOWN_KEYS
from workbench.t3.traces.examine import examine_trace, is_trace

# The findings about a T3 file, worst first, without those that only repeat a worse one.

# These say only that something is large or frequent. A worse finding about it has said why.
_SYMPTOMS = ("repeated-content", "bulky-field", "event-storm", "sudden-growth")


def findings(facts: Facts) -> list[Finding]:
    own = [replace(e, evidence=with_sql(facts, e.evidence)) for e in apply_rules(rules, facts)]
    said = {(each.cause, each.evidence.get("table")) for each in own}
    general = (
        each
        for each in apply_rules(general_rules, facts.file)
        if (each.cause, each.evidence.get("table")) not in said
    )
    kept, explained = [], set()
    for finding in ranked(chain(own, general)):
        subject = finding.evidence.get("type"), finding.evidence.get("kind")
        if finding.cause not in _SYMPTOMS or subject not in explained or subject == (None, None):
            kept.append(finding)
        explained.add(subject)
    return kept


# The diagnosis of one of T3's databases, or of its event log alone.


def _examine_log(path: Path, reader: Reader | None, names: Names, *, full: bool) -> Diagnosis:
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


# From a file to its diagnosis: T3's rules if it is T3's, and the general ones for any database.
#
# T3's pipeline is imported only for one of its own files, since that takes longer than a small
# scan.

_CHANGED = "A program opened the file and changed it meanwhile. Run this again."
_STALE = "The live database: this is the copy that T3's upgrade left beside statev2.sqlite."
# Any of these, with these columns, is T3's or a fork's. Other programs have projections too.
_SIGNATURES = {
    "orchestration_events": {"sequence", "stream_id"},
    "projection_thread_activities": {"thread_id", "payload_json"},
    "orchestration_v2_projection_threads": {"thread_id", "payload_json"},
}


def diagnose(
    source: str | Path | None = None,
    *,
    anonymous: bool = False,
    full: bool = False,
    since: str | Path | None = None,
    show_values: bool = False,
) -> Diagnosis:
    """Find what makes a SQLite file, or T3's event log or trace, slow or large. It is only read.

    With no source, it is T3's live database. Totals are always exact. Unless `full` is set, what is
    inside a large file's rows comes from a sample. An `anonymous` diagnosis has no ids, and no
    names but T3's own. `since` is an earlier diagnosis as JSON, and adds what has grown.
    Values from the file are masked, common words apart, unless `show_values` is set.
    """
    path = live_database() if source is None else Path(source).expanduser()
    names = names_for(anonymous=anonymous, show_values=show_values)
    if since is None:
        return examine(path, names, full=full)
    from workbench.diagnosis.growth import read_earlier, with_growth

    earlier = read_earlier(since := Path(since).expanduser())
    return with_growth(examine(path, names, full=full), earlier, since, _written_at(path))


def examine(path: Path, names: Names, *, full: bool = False) -> Diagnosis:
    if is_trace(path := path.expanduser()):
        return examine_trace(path, anonymous=names.is_anonymous, show_values=names.shows_values)
    with ExitStack() as stack:
        with (place := Place(path)).explaining():
            database = database_in(path, stack) if path.is_file() else None
            with explaining_sql(place):
                steady = database and readable(database, stack)
        with explaining_sql(place):
            reader = stack.enter_context(closing(Reader(steady, database))) if steady else None
            if reader and not _is_t3s(reader):
                found = examine_file(reader, names.file(path.name), names, full=full)
            else:
                found = _examine_log(path, reader, names, full=full)
        notes = [_CHANGED] if reader and reader.has_changed() else []
    notes += [_STALE] if stale_warning(path) else []
    written_at = None if names.is_anonymous else _written_at(path).isoformat()
    return replace(found, unexamined=[*notes, *found.unexamined], written_at=written_at)


def _is_t3s(reader: Reader) -> bool:
    return any(keys <= set(reader.columns.get(table, ())) for table, keys in _SIGNATURES.items())


def _written_at(path: Path) -> datetime:
    files = (each for each in (path, Path(f"{path.resolve()}-wal")) if each.exists())
    return datetime.fromtimestamp(max(each.stat().st_mtime for each in files), UTC)
