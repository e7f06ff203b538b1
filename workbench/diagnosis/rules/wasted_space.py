"""Disk space that holds no live row."""

from collections.abc import Iterator

from workbench.diagnosis.facts import FileFacts
from workbench.diagnosis.finding import Finding
from workbench.diagnosis.grading import grade, sizeable
from workbench.diagnosis.wording import SHRINK, part
from workbench.results.metrics import show_bytes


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


def large_wal(facts: FileFacts) -> Iterator[Finding]:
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


RULES = (free_pages, large_wal)
