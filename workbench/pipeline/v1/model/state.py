"""The model's state is plain JSON that is never changed in place: a fold returns a new one."""

from typing import Protocol, runtime_checkable

from workbench.pipeline.store.database import Database
from workbench.pipeline.store.event import Event
from workbench.pipeline.transport.jsontext import Json

RESERVED_PREFIX = "import:"  # of the ids of imported messages


@runtime_checkable
class CommandModel(Protocol):
    @property
    def name(self) -> str: ...

    def start(self, state: Json, db: Database | None = None) -> tuple["CommandModel", Json]:
        """The model and the state to go on with. A design may keep part of that state in SQL."""

    def recall(self, state: Json, command: Json) -> Json:
        """A state that holds whatever deciding this command reads."""

    def fold(self, state: Json, event: Event) -> Json:
        """The state after one decoded event. The old state must stay as it was."""


def empty_state() -> Json:
    return {"snapshotSequence": 0, "projects": [], "threads": [], "updatedAt": None}


def find(items: list[Json], value: object, key: str = "id") -> Json | None:
    for item in items:
        if item[key] == value:
            return item
    return None


def upserted(items: list[Json], new: Json) -> list[Json]:
    """A copy of the list with `new` in place of the item with its id, or else at the end."""
    old = find(items, new["id"])
    return [*items, new] if old is None else [new if item is old else item for item in items]


def is_reserved(message_id: str) -> bool:
    return message_id.startswith(RESERVED_PREFIX)
