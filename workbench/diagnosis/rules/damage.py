"""Pages that cannot be read."""

from collections.abc import Iterator

from workbench.diagnosis.facts import FileFacts
from workbench.diagnosis.finding import Finding
from workbench.results.metrics import show_bytes
from workbench.text import counted, some


def damage(facts: FileFacts) -> Iterator[Finding]:
    storage = facts.storage
    trees = [facts.tree(tree.name) for tree in storage.trees if tree.is_damaged]
    lost = sum(tree.lost_rows or 0 for tree in storage.trees)
    if trees or storage.missing_bytes or storage.passes_check is False:
        yield Finding(
            "damaged-pages",
            "The file is damaged."
            + f" It is cut off, {show_bytes(storage.missing_bytes)} short."
            * bool(storage.missing_bytes)
            + f" Pages of {some(trees, 3)} cannot be read." * bool(trees)
            + f" The totals lack at least {counted(lost, 'row')}." * bool(lost),
            {"tables": trees, "lost_rows": lost, "missing_bytes": storage.missing_bytes},
            "If this is a copy, it may be unfinished: copy it again. " * bool(storage.missing_bytes)
            + "Stop its program. Restore a backup, or run the sqlite3 shell's .recover on a copy.",
            weight=4,
        )


RULES = (damage,)
