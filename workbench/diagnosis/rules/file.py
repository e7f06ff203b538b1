"""Faults of the file itself: damage, and space that holds no live row."""

from collections.abc import Iterator

from workbench.base.text import counted, show_bytes, some
from workbench.diagnosis.facts import FileFacts
from workbench.diagnosis.finding import Evidence, Finding, grade, sizeable
from workbench.diagnosis.tables import SHRINK, part


def damage(facts: FileFacts) -> Iterator[Finding]:
    storage = facts.storage
    trees = [facts.tree(tree.name) for tree in storage.trees if tree.is_damaged]
    lost = sum(tree.lost_rows or 0 for tree in storage.trees)
    if not trees and not storage.missing_bytes and storage.passes_check is not False:
        return
    summary = "The file is damaged."
    advice = "Stop its program. Restore a backup, or run the sqlite3 shell's .recover on a copy."
    if storage.missing_bytes:
        summary += f" It is cut off, {show_bytes(storage.missing_bytes)} short."
        advice = f"If this is a copy, it may be unfinished: copy it again. {advice}"
    if trees:
        summary += f" Pages of {some(trees, 3)} cannot be read."
    if lost:
        summary += f" The totals lack at least {counted(lost, 'row')}."
    evidence = Evidence(tables=trees, lost_rows=lost, missing_bytes=storage.missing_bytes)
    yield Finding("damaged-pages", summary, evidence, advice, weight=4)


def free_pages(facts: FileFacts) -> Iterator[Finding]:
    free = facts.storage.free_bytes
    share = facts.share(free)
    yield Finding(
        "free-pages",
        f"{part(facts, free)} is free pages, left by deleted rows.",
        {"free_bytes": free, "file_bytes": facts.storage.file_bytes},
        f"Deleting more will not help: SQLite keeps the pages. {SHRINK} writes a copy without "
        "them. Or stop the program and run VACUUM, which needs room for a second copy.",
        share * sizeable(free) * max(grade(share, 0.12, 0.25), grade(free, 250e6, 1e9)),
    )


def _large_wal(facts: FileFacts) -> Iterator[Finding]:
    wal, file = facts.storage.wal_bytes, facts.storage.file_bytes
    is_outsized = max(grade(wal / (file or 1), 0.1, 0.2), grade(wal, 128e6, 256e6))
    yield Finding(
        "large-wal",
        f"The write-ahead log is {show_bytes(wal)}, beside a file of {show_bytes(file)}. "
        "SQLite normally keeps it near 4 MB.",
        {"wal_bytes": wal, "file_bytes": file},
        "Close any program that holds a read open, then run PRAGMA wal_checkpoint(TRUNCATE). "
        "Never delete the -wal file: it holds committed rows.",
        max(0.8 * facts.share(wal), 0.05) * grade(wal, 5e6, 8e6) * is_outsized,
    )


RULES = [damage, free_pages, _large_wal]
