"""A recording of one stretch of a program that keeps running, with one database."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from workbench.programs.journal import JOURNAL, Entry, JournalReader, statements_of
from workbench.programs.recording import seal
from workbench.sqlite.text import tokens, verb_of

_COPY = "database.sqlite"


@contextmanager
def excerpt(
    journal: Path, folder: Path, copy_database: Callable[[Path], None], about: Mapping[str, str]
) -> Iterator[dict[str, str]]:
    """It replaces what `folder` held. The block may fill in the callers, by fingerprint."""
    for stale in list(folder.iterdir()):
        stale.unlink()
    copy_database(folder / _COPY)
    reader, callers = JournalReader(journal), dict[str, str]()
    opening = _opening(reader.new_entries())
    yield callers
    with (folder / JOURNAL).open("w", encoding="utf-8") as file:
        for entry in (*opening, *reader.new_entries()):
            if entry["op"] == "open":
                entry["copy"] = _COPY
            file.write(json.dumps(entry) + "\n")
    seal(folder, about, callers, [])


def _opening(earlier: Iterator[Entry]) -> list[Entry]:
    """What sets up the connections that are still open. The copy holds the rest."""
    setup: dict[str, list[Entry]] = {}
    for entry in (each for whole in earlier for each in statements_of(whole)):
        if entry["op"] == "close":
            setup.pop(entry["connection"], None)
        elif entry["op"] in ("open", "function") or _sets_a_pragma(entry.get("sql", "")):
            setup.setdefault(entry["connection"], []).append({**entry, "uncounted": True})
    return [entry for entries in setup.values() for entry in entries]


def _sets_a_pragma(sql: str) -> bool:
    return verb_of(sql) == "PRAGMA" and any(token.syntax == "=" for token in tokens(sql))
