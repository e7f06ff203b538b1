"""`diagnose`: the general rules for any SQLite file, or a subject's own for one of its files."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType

from workbench.base.errors import checked
from workbench.base.place import Place
from workbench.base.subjects import first_subject, live_database, subject_with_tables
from workbench.base.text import counted, show_bytes, some
from workbench.diagnosis import rules
from workbench.diagnosis.facts import FileFacts, look_inside
from workbench.diagnosis.finding import FAINTEST, Finding, Layout, Panel, Record
from workbench.diagnosis.names import Names, names_for
from workbench.diagnosis.reader import Reader, beside
from workbench.diagnosis.result import Diagnosis
from workbench.diagnosis.storage import (
    MOST_COLUMNS,
    Effort,
    Storage,
    list_trees,
    measure_pages,
    weigh_tables,
)
from workbench.diagnosis.subject import DiagnosisSubject
from workbench.diagnosis.tables import file_tables, finest_rows
from workbench.sqlite.files import database_in, explaining_sql, is_database, readable

# These can be views of the same bytes. One is dropped if a worse finding has shown those.
_VIEWS = ("bulky-field", "repeated-content", "dominant-value", "bulky-table")
QUERIES = (
    "Queries. A file does not show which statements run, or which of them lack an index: "
    "`workbench record --keep` and then `workbench tune` do."
)
_MOST_NAMED = 8
_RECOVER = "Recover the file first, since shrink refuses a damaged one."
_CHANGED = "A program opened the file and changed it meanwhile. Run this again."


@checked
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


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Parsed JSON holds no cycles, so the collector's usual pace only walks it again and again."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], 100_000), *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_collecting_rarely()
def examine(path: Path, names: Names, *, full: bool = False) -> Diagnosis:
    place = Place(path := path.expanduser())
    with ExitStack() as stack, explaining_sql(place):
        with place.explaining():
            database = database_in(path, stack) if is_database(path) else None
            steady = database and readable(database, stack)
        if steady is None:
            return first_subject(DiagnosisSubject).examine_other(path, names, full=full)
        reader = stack.enter_context(closing(Reader(steady, database)))
        subject = subject_with_tables(reader.columns, DiagnosisSubject)
        found = subject.examine_database(path, reader, names, full=full)
        found = found or _examine_file(reader, names.file(path.name), names, full=full)
        notes = [_CHANGED] if reader.has_changed() else []
    return dated(replace(found, unexamined=[*notes, *found.unexamined]), path, names)


def dated(found: Diagnosis, path: Path, names: Names) -> Diagnosis:
    if names.is_anonymous:
        return found
    return replace(found, written_at=_written_at(path).isoformat())


def _written_at(path: Path) -> datetime:
    files = (each for each in (path, Path(f"{path.resolve()}-wal")) if each.exists())
    return datetime.fromtimestamp(max(each.stat().st_mtime for each in files), UTC)


def apply_rules(package: ModuleType, facts: object) -> Iterator[Finding]:
    """Those in the `RULES` of each of its modules. A rule turns facts into findings."""
    for module in iter_modules(package.__path__, f"{package.__name__}."):
        for rule in import_module(module.name).RULES:
            yield from rule(facts)


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """The worst first, without those that are too faint or only repeat a worse one."""
    kept: list[Finding] = []
    for finding in sorted(findings, key=lambda each: -each.weight):
        if finding.weight >= FAINTEST and not any(_shows(each, finding) for each in kept):
            kept.append(finding)
    if any(each.cause == "damaged-pages" for each in kept):
        return [with_shrink_caveat(each, _RECOVER) for each in kept]
    return kept


def with_shrink_caveat(finding: Finding, caveat: str) -> Finding:
    """For a source that `shrink` does not take."""
    if "`workbench shrink FILE" not in finding.advice:
        return finding
    return replace(finding, advice=f"{finding.advice} {caveat}")


def _shows(worse: Finding, finding: Finding) -> bool:
    shown, own = worse.evidence, finding.evidence
    if finding.cause not in _VIEWS or "type" in own or shown.get("table") != own.get("table"):
        return False
    if finding.cause == "bulky-table":
        return "column" in shown and "type" not in shown
    if finding.cause == "dominant-value":
        is_same_rows = shown.get("bytes", 0) >= 0.7 * own["bytes"]
        return is_same_rows or own["groups"][0] in shown.get("groups", ())
    shorter, longer = sorted((shown.get("path", ""), own.get("path", "")), key=len)
    return shown.get("column") == own.get("column") and longer.startswith(shorter)


def listed(names: Iterable[str]) -> str:
    return some(list(names), _MOST_NAMED)


def unexamined_in(facts: FileFacts) -> Iterator[str]:
    reader, trees = facts.reader, facts.storage.trees
    in_use = "the file is in use"
    if reader.path != reader.source and Path(f"{reader.source}-journal").exists():
        yield "An unfinished transaction, if the -journal file holds one. It was undone on a copy."
    if skipped := listed(facts.tree(t.name) for t in trees if t.is_table and t.rows is None):
        why = in_use if reader.in_use else "of damage, or a collation that SQLite lacks"
        yield f"Rows, because {why}: {skipped}."
    if partial := listed(facts.tree(t.name) for t in trees if t.is_damaged and t.rows):
        yield f"Rows on or behind damaged pages, which the totals leave out: {partial}."
    if unweighed := listed(facts.tree(tree.name) for tree in trees if tree.disk_bytes is None):
        if reader.ask("SELECT 1 FROM dbstat LIMIT 0") is None:
            yield (
                "Sizes on disk, because this SQLite lacks dbstat. Tables are judged by their "
                "content, and the room that indexes take is unknown."
            )
        else:
            yield f"Sizes on disk, because {in_use if reader.in_use else 'of damage'}: {unweighed}."
    if facts.storage.passes_check is None:
        yield "SQLite's own quick_check, which is one long read and needs every module."
    judged = list(facts.judged_profiles())
    if sampled := listed(facts.tree(each.tree.name) for each in judged if each.sampled_rows):
        yield f"Rows outside the sample, which --full reads: {sampled}."
    if wide := listed(facts.tree(t.name) for t in trees if len(t.column_bytes) > MOST_COLUMNS):
        yield f"The inside of all but the {MOST_COLUMNS:,} largest columns of: {wide}."
    if opaque := listed(
        f"{facts.tree(profile.tree.name)}.{facts.column(name)}"
        for profile in judged
        for name, column in profile.columns.items()
        if facts.share(column.binary_bytes) >= 0.05
    ):
        yield f"The inside of binary values, which are not JSON text: {opaque}."
    if unmerged := listed(
        facts.tree(each.full_text.name) for each in facts.segments if each.dead_bytes is None
    ):
        yield (
            "Deleted words in full-text indexes that are too large to try without --full, or "
            f"that this SQLite cannot read: {unmerged}."
        )
    yield QUERIES


def _examine_file(reader: Reader, name: str, names: Names, *, full: bool) -> Diagnosis:
    trees = list_trees(reader)
    with beside(reader, lambda second: measure_pages(second, trees)) as measured:
        weigh_tables(reader, trees, Effort(full))
        storage = measured.result()
    facts = look_inside(reader, names, storage, full=full)
    tables = file_tables(facts)  # first, so that anonymous names are numbered by size
    totals = file_totals(storage)
    content = "the content", totals["content_bytes"], "bytes of content"
    layout = Layout(
        f"{counted(totals['rows'], 'row')} in {counted(totals['tables'], 'table')}, with "
        f"{show_bytes(totals['content_bytes'])} of content. {file_overview(storage)}",
        ("storage", "fields", "groups"),
        (
            storage_panel(storage),
            Panel("fields", ["field"], "field", *content),
            Panel("groups", ["group"], "group of rows", *content),
        ),
        has_content=bool(totals["rows"]),
    )
    found = ranked(apply_rules(rules, facts))
    return Diagnosis(
        name, totals, found, tables, [*unexamined_in(facts)], finest_rows(facts), layout
    )


def file_totals(storage: Storage) -> Record:
    return {
        "file_bytes": storage.file_bytes,
        "free_bytes": storage.free_bytes,
        "wal_bytes": storage.wal_bytes,
        "tables": sum(tree.is_table for tree in storage.trees),
        "rows": sum(tree.rows or 0 for tree in storage.trees),
        "content_bytes": sum(storage.content_bytes.values()),
    }


def file_overview(storage: Storage) -> str:
    file, free, wal = map(show_bytes, (storage.file_bytes, storage.free_bytes, storage.wal_bytes))
    return f"The file is {file}, with {free} free and {wal} of WAL."


def storage_panel(storage: Storage) -> Panel:
    whole = "the file", storage.whole_bytes, "bytes on disk"
    return Panel("storage", ["name"], "table or index", *whole)
