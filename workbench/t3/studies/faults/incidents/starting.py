"""Incidents in what a server holds: during its start-up replay, and in its command model."""

from pathlib import Path

from workbench.probes.memory import record_memory
from workbench.t3.measuring.fixes import model_bytes
from workbench.t3.measuring.fixes.checking import Events, require, require_live_tables
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.model.state import CommandModel
from workbench.t3.pipeline.v1.model.variants import FULL
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection.projector import Projection
from workbench.t3.pipeline.v1.projection.t3 import Routed
from workbench.t3.studies.memory.parity.check import check_parity


class Hoarding(Routed):
    """Every event that a replay has consumed stays referenced until the database closes."""

    name = "hoarding"

    def attach(self, db: Database) -> None:
        self._consumed: list[Event] = []

    def detach(self, db: Database) -> None:
        self._consumed.clear()

    def _advance(self, db: Database, projector: str, event: Event) -> None:
        self._consumed.append(event)
        super()._advance(db, projector, event)


def replay_peak(path: Path, projection: Projection) -> int | None:
    """A whole start-up: it finds the cursors that lag, replays for them, and loads its model."""
    with Pipeline(path, projection) as pipeline:
        with record_memory(sites=False) as heap:
            Engine(pipeline)
        events = list(log.read(pipeline.db))
    require_live_tables(path, events)
    return heap.peak_bytes


def deciding_model_bytes(events: Events, model: CommandModel) -> int:
    is_right = model is FULL or bool(check_parity(FULL, model, events))
    require(is_right, "the model does not decide as the full one does")
    return model_bytes(events, model)
