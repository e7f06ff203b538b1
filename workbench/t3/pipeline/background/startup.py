"""What a v2 server does before it is ready, and what it leaves for afterwards."""

from collections.abc import Callable
from dataclasses import dataclass

from workbench.t3.pipeline.background.recovery import threads_to_recover
from workbench.t3.pipeline.clock import timestamp
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.v2.read.projection import thread_projection
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.pipeline.v2.upkeep import legacy
from workbench.t3.pipeline.v2.upkeep.compaction import compact
from workbench.t3.pipeline.v2.upkeep.rebuild import rebuild
from workbench.t3.pipeline.v2.upkeep.verify import unreadable, verify


class StillInvalid(RuntimeError):
    pass


@dataclass(frozen=True)
class Started:
    imported: int
    rebuilt: bool
    recovered: list[str]


def start_up(
    store: Store,
    find_unreadable: Callable[[Database], list[str]] = unreadable,
    choose: Callable[[Database], list[str]] = threads_to_recover,
) -> Started:
    """Recovery here ends with reading each candidate: no provider runs, so none is restarted."""
    db, imported = store.db, legacy.import_shells(store)
    if rebuilt := not verify(db, find_unreadable).valid:
        rebuild(db, timestamp(store.clock()))
        if not (verdict := verify(db, find_unreadable)).valid:
            raise StillInvalid(f"a rebuild did not mend the projections: {verdict}")
    recovered = [thread_projection(db, each)["thread"]["id"] for each in choose(db)]
    return Started(imported, rebuilt, recovered)


def tidy_up(store: Store) -> int:
    """Import the waiting transcripts, then compact. Returns how many events that removed."""
    for thread_id in legacy.pending_transcripts(store):
        legacy.import_transcript(store, thread_id)
    return compact(store.db)
