"""From any SQLite file to its diagnosis, with no knowledge of its program."""

from workbench.diagnosis import rules
from workbench.diagnosis.applying import apply_rules, ranked
from workbench.diagnosis.facts import look_inside
from workbench.diagnosis.finding import Layout, Panel, Record
from workbench.diagnosis.names import Names
from workbench.diagnosis.reader import Reader, beside
from workbench.diagnosis.result import Diagnosis
from workbench.diagnosis.storage import Storage, list_trees, measure_pages
from workbench.diagnosis.tables import file_tables, ledger
from workbench.diagnosis.unexamined import unexamined_in
from workbench.diagnosis.weighing import Plan, weigh_tables
from workbench.results.metrics import show_bytes
from workbench.text import counted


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
