"""What the heaviest open threads cost to open: from the file's tables, where those can answer."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from workbench.diagnosis.finding import Record
from workbench.place import Place
from workbench.t3.diagnosis.costs import (
    MISSED_EVENTS,
    replayed_serving_costs,
    serving_costs,
    span_of,
)
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.diagnosis.ledger import Total, totals
from workbench.t3.sources import own_tables
from workbench.t3.sources.database import T3Database

_MEASURED_THREADS = 3
_LARGEST_READ = 4  # times an excerpt's bytes, since reading takes far less than replaying


def serving_rows(facts: Facts) -> Iterator[Record]:
    logged = totals(facts.served, lambda each: each.thread)
    sizes = {id: own.bytes for id, own in logged.items()}
    for id, pruned in facts.pruned.items():
        if pruned.is_open:
            sizes[id] = max(pruned.bytes, sizes.get(id, 0))
    for id in sorted(sizes, key=lambda id: -sizes[id])[:_MEASURED_THREADS]:
        own = logged.get(id, Total())
        is_small = sizes[id] <= _LARGEST_READ * facts.excerpts.most_bytes
        costs = _from_tables(facts, id, own) if is_small and facts.opened.is_database else None
        if costs := costs or _from_events(facts, id, own):
            yield {"thread": facts.thread(id), "events": own.events} | costs


def _from_tables(facts: Facts, id: str, own: Total) -> Record | None:
    """None if they lag, are a fork's own, or hold a broken row."""
    path, is_v2 = facts.opened.reader.path, facts.is_v2(id)
    is_current = own_tables.v2_is_current if is_v2 else own_tables.v1_is_current
    with suppress(Exception), closing(T3Database(path, Place(path))) as database:
        if is_current(database):
            few = replace(facts.excerpts, most_events=MISSED_EVENTS + 1)
            newest = few.of_thread(id, own.last)
            with database.held() as db:
                costs = serving_costs(db, id, newest, span_of(newest))
            return {"measured_events": own.events} | costs
    return None


def _from_events(facts: Facts, id: str, own: Total) -> Record | None:
    name = f"Thread {facts.thread(id)}"
    if id in facts.pruned:
        facts.unexamined.append(f"{name} was not opened: its events are pruned.")
        return None
    events = facts.excerpts.of_thread(id, own.last)
    measure = partial(replayed_serving_costs, events, facts.excerpts)
    costs = facts.attempt(name, measure) if events else None
    return {"measured_events": len(events)} | costs if costs else None
