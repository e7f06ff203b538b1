"""The model's state is plain JSON that is never changed in place: a fold returns a new one."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeVar, runtime_checkable

from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json

RESERVED_PREFIX = "import:"  # of the ids of imported messages

Item = TypeVar("Item", bound=Mapping[str, Any])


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


def find(items: list[Item], value: object, key: str = "id") -> Item | None:
    for item in items:
        if item[key] == value:
            return item
    return None


def upserted(items: list[Item], new: Item) -> list[Item]:
    """A copy of the list with `new` in place of the item with its id, or else at the end."""
    wanted, copy = new["id"], items.copy()
    for index, item in enumerate(items):
        if item["id"] == wanted:
            copy[index] = new
            return copy
    return [*items, new]


def is_reserved(message_id: str) -> bool:
    return message_id.startswith(RESERVED_PREFIX)
