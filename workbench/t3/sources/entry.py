"""What the readers share: what they yield, and what they refuse."""

from typing import NamedTuple

from workbench.sqlite.files import MAX_VALUE_BYTES
from workbench.t3.pipeline.store.event import Event

MAX_EVENT_BYTES = MAX_VALUE_BYTES
TOO_LARGE = f"one event is over {MAX_EVENT_BYTES // 2**20} MiB"


class Entry(NamedTuple):
    event: Event
    characters: int  # as stored, which is enough to rank threads by
    unknown_envelope_fields: frozenset[str] = frozenset()
    stored: tuple[str, str] | None = None  # a database's own text of the payload and metadata
