"""Dispatch: commands run one at a time for each thread, and read its state under that lock."""

from collections import defaultdict
from threading import Lock, RLock

from workbench.t3.pipeline.clock import NewId, random_id, timestamp
from workbench.t3.pipeline.refusals import Rejected
from workbench.t3.pipeline.store import receipts
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.transport.shapes import Trimmed, record_decoder
from workbench.t3.pipeline.v1.commands.decider import InvalidCommand
from workbench.t3.pipeline.v1.commands.decision import require
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.commands import COMMANDS, Context
from workbench.t3.pipeline.v2.read.projection import get_thread
from workbench.t3.pipeline.v2.store.sequences import high_water
from workbench.t3.pipeline.v2.store.writer import Store

_common = record_decoder({"type": str, "commandId": Trimmed, "threadId": Trimmed})
_DECODERS = {type: record_decoder(hints) for type, (_, hints) in COMMANDS.items()}


class Orchestrator:
    def __init__(self, store: Store, new_id: NewId = random_id) -> None:
        self.store, self.new_id = store, new_id
        self.locks: defaultdict[str, Lock] = defaultdict(Lock)
        self._connection = RLock()  # there is one, so its transactions cannot overlap

    def dispatch(self, payload: object) -> int:
        command = _common(payload)
        if command["type"] not in COMMANDS:
            raise InvalidCommand(f"unknown command type {command['type'][:80]!r}")
        command = _DECODERS[command["type"]](command)
        with self.locks[command["threadId"]]:
            try:
                with self._connection:
                    events = self._decide(command)
            except Rejected as error:
                return self._refuse(command, error)
            starts = any(event.type == "run-attempt.created" for event in events)
            with self._connection:
                return self.store.commit(command, events, ["provider-turn.start"] * starts)

    def _decide(self, command: Json) -> list[Event]:
        thread = get_thread(self.store.db, command["threadId"])
        require(not thread.get("deletedAt"), "the thread is deleted")
        author = Author(thread["id"], self.store.clock, self.new_id, thread["providerInstanceId"])
        author.command_id = command["commandId"]
        return COMMANDS[command["type"]][0](Context(self.store.db, thread, command, author))

    def _refuse(self, command: Json, error: Rejected) -> int:
        """A retry of an accepted command may be refused afresh, and still gets its first answer."""
        db, command_id, thread_id = self.store.db, command["commandId"], command["threadId"]
        with self._connection:
            if receipt := db.one(receipts.GET, {"command_id": command_id}):
                return receipts.answer(receipt)
            at, sequence = timestamp(self.store.clock()), high_water(db, thread_id)
            db.run(
                receipts.PUT,
                receipts.row(command_id, ("thread", thread_id), at, sequence, str(error)),
            )
        raise error
