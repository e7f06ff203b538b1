"""Faults of the file itself: damage, and space that holds no live row."""

from collections.abc import Iterator
from contextlib import suppress

from workbench.base.text import counted, printable, show_bytes, some
from workbench.diagnosis.facts import FileFacts
from workbench.diagnosis.finding import Evidence, Finding, grade, sizeable
from workbench.diagnosis.tables import SHRINK, part
from workbench.sqlite.wal import WalState, wal_state

_CHECKPOINT_PAGES = 1000
_TRUNCATE = "run PRAGMA wal_checkpoint(TRUNCATE), which empties it."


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


def large_wal(facts: FileFacts) -> Iterator[Finding]:
    wal, file = facts.storage.wal_bytes, facts.storage.file_bytes
    usual = _CHECKPOINT_PAGES * max(facts.storage.page_size, 4096)
    weight = max(0.8 * facts.share(wal), 0.05) * grade(wal, 1.4 * usual, 2 * usual)
    weight *= max(grade(wal / (file or 1), 0.1, 0.2), grade(wal, 128e6, 256e6))
    if not weight:
        return
    evidence = Evidence(wal_bytes=wal, file_bytes=file, wal_state="unknown")
    state = wal_state(facts.reader.source)
    why = "Why is unknown, since no -shm file says how far it was merged."
    advice = f"End any read that stays open. Then {_TRUNCATE}"
    if state:
        evidence["unmerged_bytes"] = state.end - state.merged
        if state.readers and state.end > usual:
            why, advice = _pinned(facts, state, state.readers, evidence)
        elif state.end - state.merged > usual:
            why, advice = _unmerged(state, evidence)
        else:
            evidence["wal_state"] = "merged"
            why = "Checkpoints keep up with it. It grew once, and SQLite reuses it at that size."
            advice = f"Set PRAGMA journal_size_limit in the program to cap it. Now {_TRUNCATE}"
        if evidence["wal_state"] != "pinned":
            evidence["fix_sql"] = ["PRAGMA wal_checkpoint(TRUNCATE)"]
    yield Finding(
        "large-wal",
        f"The write-ahead log is {show_bytes(wal)}, beside a file of {show_bytes(file)}. "
        f"SQLite normally keeps it near {show_bytes(usual)}. {why}",
        evidence,
        f"{advice} Never delete the -wal file: it holds committed rows.",
        weight,
    )


def _pinned(
    facts: FileFacts, state: WalState, readers: dict[int, int], evidence: Evidence
) -> tuple[str, str]:
    import psutil

    evidence["wal_state"], oldest, where = "pinned", min(readers), "another process"
    if (pid := readers[oldest]) and not facts.names.is_anonymous:
        evidence["process_id"], where = pid, f"process {pid}"
        with suppress(psutil.Error):
            evidence["process"] = printable(psutil.Process(pid).name())
            where += f" ({evidence['process']})"
    return (
        f"A reader in {where} pins it: its read transaction is still open, and "
        f"{show_bytes(state.end - oldest)} was written since it began.",
        f"End that read: close its cursor or its transaction, or stop {where}. Until then no "
        f"checkpoint and no journal_size_limit helps. Afterwards {_TRUNCATE}",
    )


def _unmerged(state: WalState, evidence: Evidence) -> tuple[str, str]:
    evidence["wal_state"] = "unmerged"
    now = "No reader holds it now"
    if state.readers is None:
        now = "This system does not show whether a reader holds it now"
    why = "Either a reader pinned it earlier, or automatic checkpoints are off"
    if state.merged and state.merged in state.marks:
        why = f"A reader pinned it earlier: checkpoints stopped at {show_bytes(state.merged)}"
    return (
        f"{now}, but {show_bytes(state.end - state.merged)} is not merged into the file. {why}.",
        "To keep it small, have the program end its read transactions, and leave "
        f"wal_autocheckpoint on. Now {_TRUNCATE}",
    )


RULES = [damage, free_pages, large_wal]
