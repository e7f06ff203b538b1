"""From any SQLite file to its diagnosis, with no knowledge of its program."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType

from workbench.base.text import counted, show_bytes, some
from workbench.diagnosis import rules
from workbench.diagnosis.facts import FileFacts, look_inside
from workbench.diagnosis.finding import FAINTEST, Finding, Layout, Panel, Record
from workbench.diagnosis.names import Names
from workbench.diagnosis.reader import Reader, beside
from workbench.diagnosis.result import Diagnosis
from workbench.diagnosis.storage import (
    MOST_COLUMNS,
    Plan,
    Storage,
    list_trees,
    measure_pages,
    weigh_tables,
)
from workbench.diagnosis.tables import file_tables, ledger

# Applying rules. A rule is a function from the facts about a file to its findings.

# These can be views of the same bytes. One is dropped if a worse finding has shown those.
_VIEWS = ("bulky-field", "repeated-content", "dominant-value", "bulky-table")


def apply_rules(package: ModuleType, facts: object) -> Iterator[Finding]:
    """Those in the `RULES` of each module of the package."""
    for module in iter_modules(package.__path__, f"{package.__name__}."):
        for rule in import_module(module.name).RULES:
            yield from rule(facts)


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """The worst first, without those that are too faint or only repeat a worse one."""
    kept: list[Finding] = []
    for finding in sorted(findings, key=lambda each: -each.weight):
        if finding.weight >= FAINTEST and not any(_shows(each, finding) for each in kept):
            kept.append(finding)
    return kept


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


# What a diagnosis of a SQLite file did not see.

QUERIES = (
    "Queries. A file does not show which statements run, or which of them lack an index: "
    "`workbench record --keep` and then `workbench tune` do."
)
_MOST_NAMED = 8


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
    yield QUERIES


# From any SQLite file to its diagnosis, with no knowledge of its program.


def examine_file(reader: Reader, name: str, names: Names, *, full: bool) -> Diagnosis:
    trees = list_trees(reader)
    with beside(reader, lambda second: measure_pages(second, trees)) as measured:
        weigh_tables(reader, trees, Plan(full))
        storage = measured.result()
    facts = look_inside(reader, names, storage)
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
    return Diagnosis(name, totals, found, tables, [*unexamined_in(facts)], ledger(facts), layout)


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
