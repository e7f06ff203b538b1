"""What a diagnosis of a SQLite file did not see."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from workbench.diagnosis.facts import FileFacts
from workbench.diagnosis.weighing import MOST_COLUMNS
from workbench.text import some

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
