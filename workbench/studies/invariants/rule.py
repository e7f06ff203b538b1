"""The one shape that every check has, and the scratch server that it runs on."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from inspect import getdoc
from itertools import chain, count
from pathlib import Path
from typing import Any

from workbench.pipeline.clock import ManualClock, seeded_ids
from workbench.pipeline.store.database import Database
from workbench.pipeline.store.event import Event
from workbench.pipeline.v2.author import Author
from workbench.pipeline.v2.orchestrator import Orchestrator
from workbench.pipeline.v2.service import v2_service
from workbench.pipeline.v2.store.writer import Store
from workbench.probes.sql import record_sql
from workbench.probes.trace import SqlTrace
from workbench.studies.rig import build_v2
from workbench.studies.transfer.meter import Link, linked
from workbench.workloads.fixtures_v2 import PUBLISHED_TIME
from workbench.workloads.render_v2 import as_stored
from workbench.workloads.scribe import Scribe


class NotMeasured(Exception):
    """Something that the check needs is not on this machine."""


class Bench(ExitStack):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, self.clock, self._numbers = folder, ManualClock(PUBLISHED_TIME), count()

    def store(self, *histories: Iterable[Event]) -> Store:
        path = self.folder / f"{next(self._numbers)}.sqlite"
        build_v2(path, as_stored(chain([Scribe().project()], *histories)))
        return self.enter_context(Store(path, clock=self.clock))

    def author(self, thread_id: str = "thread") -> Author:
        return Author(thread_id, self.clock, seeded_ids(next(self._numbers)))

    def link(self, store: Store, **options: Any) -> Link:
        service = v2_service(Orchestrator(store), timer=self.clock.timer, **options)
        return self.enter_context(linked(service))

    def at_two_sizes(
        self, history: Callable[[int], Iterable[Event]], work: Callable[[Store], object], size: int
    ) -> Iterator[SqlTrace]:
        """The work's SQL at this size and at four times it."""
        for store in (self.store(history(size)), self.store(history(4 * size))):
            yield traced(store.db, partial(work, store))


def traced(db: Database, work: Callable[[], object]) -> SqlTrace:
    with record_sql(db.engine) as trace:
        work()
    return trace


Verdict = tuple[bool, float]  # whether the rule holds, and its counter
Check = Callable[[Bench, Any], Verdict]


@dataclass(frozen=True)
class Rule:
    statement: str
    counter: str
    check: Check
    designs: dict[str, Any]  # what the check is given, for `t3` and perhaps for `naive`


RULES: dict[str, Rule] = {}


def rule(id: str, counter: str, t3: object = None, **naive: object) -> Callable[[Check], Check]:
    """The check's docstring is the rule's one statement, for the report and the manual."""

    def register(check: Check) -> Check:
        statement = " ".join((getdoc(check) or "").split())
        RULES[id] = Rule(statement, counter, check, {"t3": t3, **naive})
        return check

    return register
