"""Pages that cannot be read."""

from collections.abc import Iterator

from workbench.diagnosis.facts import FileFacts
from workbench.diagnosis.finding import Evidence, Finding
from workbench.results.metrics import show_bytes
from workbench.text import counted, some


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


RULES = (damage,)
