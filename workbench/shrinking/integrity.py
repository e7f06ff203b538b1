"""SQLite's own checks of a file, as far as this SQLite can run them."""

import sqlite3
from dataclasses import dataclass, field
from pathlib import Path

from workbench.shrinking.connections import is_unsupported, reading
from workbench.shrinking.contents import stored_tables
from workbench.shrinking.stand_ins import stand_in
from workbench.text import quoted, some


@dataclass
class Integrity:
    passes: bool
    check: str
    unchecked: list[str] = field(default_factory=list)


def check_integrity(path: Path, check: str = "integrity_check") -> Integrity:
    """`quick_check` reads every page too, but does not look each row up in its indexes."""
    with reading(path, "Checking integrity") as db:
        found, stand_ins = Integrity(True, check), stand_in(db)
        if names := stand_ins.functions + stand_ins.collations:
            found.check = "quick_check"
            found.unchecked.append(
                f"Whether indexes match their tables: only the application has {some(names, 5)}."
            )
        # SQLite reads the missing end of a last page as zeros, which may pass for content.
        (pages,), (page_bytes,) = (
            db.execute(f"PRAGMA {name}").fetchone() for name in ("page_count", "page_size")
        )
        verdicts = [path.stat().st_size >= pages * page_bytes, _passes(db, found.check, "1")]
        if None in verdicts:
            by_table = {name: _passes(db, found.check, quoted(name)) for name in stored_tables(db)}
            verdicts += by_table.values()
            skipped = [name for name, verdict in by_table.items() if verdict is None]
            found.unchecked.append(
                f"The integrity of {some([*skipped, 'any virtual table'], 5)}: "
                f"SQLite {sqlite3.sqlite_version} cannot check that."
            )
        found.passes = False not in verdicts
        return found


def _passes(db: sqlite3.Connection, check: str, argument: str) -> bool | None:
    try:
        (verdict,) = db.execute(f"PRAGMA {check}({argument})").fetchone()
    except sqlite3.Error as error:
        if is_unsupported(error):
            return None
        raise
    # SQLite 3.40's quick check sees NULLs in a sound table whose key is in another order than its
    # columns. It reports damage to pages first.
    return bool(verdict == "ok" or (check == "quick_check" and verdict.startswith("NULL value")))
