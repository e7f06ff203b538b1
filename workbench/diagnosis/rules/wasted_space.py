"""Disk space that holds no live row."""

from collections.abc import Iterator

from workbench.diagnosis.applying import LEAST_BYTES, FileFacts
from workbench.diagnosis.finding import Finding
from workbench.results.metrics import show_bytes

_LEAST_WAL_BYTES = 8_000_000


def free_pages(facts: FileFacts) -> Iterator[Finding]:
    free, whole = facts.storage.free_bytes, facts.storage.file_bytes + facts.storage.wal_bytes
    if free >= max(LEAST_BYTES, whole / 4):
        yield Finding(
            "free-pages",
            f"{show_bytes(free)} ({free / whole:.0%} of the file) is free pages, left by deleted "
            "rows.",
            {"free_bytes": free, "file_bytes": facts.storage.file_bytes},
            "Stop the server and run VACUUM, which needs room for a second copy of the live data.",
            weight=free / whole,
        )


def large_wal(facts: FileFacts) -> Iterator[Finding]:
    wal, file = facts.storage.wal_bytes, facts.storage.file_bytes
    if wal >= max(_LEAST_WAL_BYTES, min(file / 5, 256e6)):
        yield Finding(
            "large-wal",
            f"The write-ahead log is {show_bytes(wal)}, beside a file of {show_bytes(file)}. "
            "SQLite normally keeps it near 4 MB.",
            {"wal_bytes": wal, "file_bytes": file},
            "Close any program that holds a read open, then run PRAGMA wal_checkpoint(TRUNCATE). "
            "Never delete the -wal file: it holds committed rows.",
            weight=0.8 * wal / (wal + file),
        )


RULES = (free_pages, large_wal)
