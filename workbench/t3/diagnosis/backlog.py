"""How far each projector is behind, which is what the next start-up has to replay."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.diagnosis.reader import Reader, as_text
from workbench.t3.diagnosis.ledger import Entry, Total, total
from workbench.t3.pipeline.v1.projection.t3 import ROUTED
from workbench.t3.pipeline.v1.tables import TABLES, activities, cursors, messages
from workbench.t3.pipeline.v2.store.schema import progress

V2_PROJECTOR = "thread-projections"
_HANDLERS = {f"projection.{name}": handlers for name, handlers in ROUTED.projectors.items()}
_NOT_A_CURSOR = "event-log-"  # how far the log was pruned is kept in the same table
KNOWN_PROJECTORS = frozenset({*_HANDLERS, V2_PROJECTOR})


class Backlog(NamedTuple):
    projector: str
    cursor: int
    behind: Total
    needed_events: int | None  # those that it has a handler for, if we know its handlers


def read_cursors(reader: Reader) -> dict[str, int]:
    """A projector that has no row starts from the beginning."""
    found: dict[str, int] = {}
    for table, columns, known in (
        (cursors.name, "projector, last_applied_sequence", _HANDLERS),
        (progress.name, "projection_name, last_sequence", [V2_PROJECTOR]),
    ):
        if (rows := reader.ask(f"SELECT {columns} FROM {table}")) is not None:
            # A fork that dropped a projector's table has no use for its cursor.
            is_whole = table == progress.name or {t.name for t in TABLES} <= reader.columns.keys()
            found |= dict.fromkeys(known if is_whole else (), 0)
            if is_whole or any(each.name in reader.columns for each in (activities, messages)):
                found |= {
                    as_text(name): at
                    for name, at in rows
                    if isinstance(at, int) and not as_text(name).startswith(_NOT_A_CURSOR)
                }
    return found


def backlogs(positions: dict[str, int], entries: Sequence[Entry]) -> Iterator[Backlog]:
    epochs = sorted(set(positions.values()))
    for projector, cursor in positions.items():
        epoch, is_v2 = epochs.index(cursor), projector == V2_PROJECTOR
        behind = [each for each in entries if each.epoch > epoch and each.is_v2 == is_v2]
        needed = None
        if (handlers := _HANDLERS.get(projector)) is not None:
            needed = sum(each.events for each in behind if as_text(each.subject[0]) in handlers)
        yield Backlog(projector, cursor, total(behind), needed)
