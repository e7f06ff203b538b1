"""Threads whose events were pruned, so that only the file's tables tell how large they are."""

from contextlib import closing, suppress
from typing import NamedTuple

from workbench.diagnosis.reader import Reader, as_text
from workbench.errors import InputError
from workbench.place import Place
from workbench.t3.diagnosis.ledger import Entry, closed_in_tables, total
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v2.store import entities
from workbench.t3.sources.database import T3Database
from workbench.t3.sources.gaps import gap_in

_MOST_CHECKED = 10
_BULK = {"v1": tables.activities.name, "v2": entities.ITEMS.name}


class Pruned(NamedTuple):
    is_v2: bool
    is_open: bool
    rows: int  # activities, or items
    bytes: int  # of their payloads


def pruned_threads(reader: Reader, entries: list[Entry], last_sequence: int) -> dict[str, Pruned]:
    """Among the heaviest in the tables, and heaviest first."""
    if entries and total(entries).events >= last_sequence:
        return {}
    held = {
        id: (generation, rows, size)
        for generation, table in _BULK.items()
        for id, rows, size in reader.ask(
            f"SELECT thread_id, count(*), sum(length(CAST(payload_json AS BLOB))) FROM {table} "
            "GROUP BY 1"
        )
        or ()
    }
    closed = closed_in_tables(reader, {id for id, each in held.items() if each[0] == "v2"})
    heaviest = sorted(held, key=lambda id: (id in closed, -(held[id][2] or 0)))[:_MOST_CHECKED]
    with suppress(InputError), closing(T3Database(reader.path, Place(reader.path))) as database:
        return {
            as_text(id): Pruned(held[id][0] == "v2", id not in closed, held[id][1], held[id][2])
            for id in heaviest
            if gap_in(database, as_text(id), held[id][0])
        }
    return {}
