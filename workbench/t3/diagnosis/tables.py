"""The facts as tables: where the bytes are, and what they will cost."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from workbench.diagnosis.finding import Record, Table
from workbench.t3.diagnosis.backlog import KNOWN_PROJECTORS
from workbench.t3.diagnosis.census import RECENT_EVENTS
from workbench.t3.diagnosis.costs import MISSED_EVENTS, model_costs, serving_costs
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.diagnosis.ledger import Entry, heaviest, total, totals
from workbench.t3.diagnosis.subjects import described
from workbench.t3.pipeline.v2.store.entity import PREFIX

_MOST_ROWS, _MEASURED_THREADS = 50, 3
_AGES = {1: "under a day", 7: "under a week", 30: "under 30 days", 90: "under 90 days"}
_EXCERPT = (
    "Where measured events are fewer than events, only the newest were replayed, so the real "
    "costs are at least these. --full takes all."
)


def tables_of(facts: Facts) -> dict[str, Table]:
    names, contents = facts.names, facts.census.contents
    sampling = (
        f"Estimated from {contents.sampled:,} events, chosen in proportion to their size. "
        "The error is a 95% margin." * bool(contents.stride)
    )

    def by(title: str, key: Callable[[Entry], Record], note: str = "") -> Table:
        sums = totals(facts.entries, lambda entry: tuple(key(entry).items())).items()
        rows = [dict(labels) | {"events": n.events, "bytes": n.bytes} for labels, n in sums]
        return Table(title, rows[:_MOST_ROWS], note)

    paths = sorted(contents.paths.items(), key=lambda item: -item[1].bytes)[:_MOST_ROWS]
    return {
        "storage": Table("Tables and indexes", list(_trees(facts))),
        "types": by("Event types", lambda e: {"type": described(e.subject, names)["type"]}),
        "kinds": by("Kinds of event", lambda e: described(e.subject, names)),
        "paths": Table(
            "JSON paths",
            [
                {"path": path or "(top level)", "bytes": round(n.bytes), "error_bytes": n.error}
                for path, n in paths
            ],
            sampling,
        ),
        "threads": by("Threads", lambda e: {"thread": facts.thread(e.thread), "state": e.state}),
        "states": by("Thread states", lambda e: {"state": e.state}),
        "ages": by("Ages", lambda e: {"age": _age(e.age_days)}, "Counted from the newest event."),
        "recent": Table(
            f"The last {RECENT_EVENTS:,} events",
            [
                described(subject, names) | {"events": events}
                for subject, events in Counter(facts.census.recent).most_common(_MOST_ROWS)
            ],
        ),
        "largest_events": Table("Largest events", list(_largest_events(facts))),
        "duplicates": Table(
            "Long strings that were stored before",
            [
                described(subject, names) | {"path": path, "bytes": size}
                for (subject, path), size in contents.repeated.most_common(_MOST_ROWS)
            ],
            "A lower bound, since a sample misses rare repeats." * bool(contents.stride),
        ),
        "projectors": Table("Projectors", list(_projectors(facts))),
        "start_up": Table("The next start-up", list(_start_up(facts))),
        "serving": Table(
            "Opening the heaviest open threads",
            list(_serving(facts)),
            "A v1 thread opens on its last ten turns. "
            f"A reconnect has missed up to {MISSED_EVENTS} events. {_EXCERPT}",
        ),
        "command_model": Table(
            "v1's command model after the busiest day", list(_command_model(facts)), _EXCERPT
        ),
        "missing_indexes": Table(
            "Indexes that T3 has and this file lacks",
            [
                {"index": each.statement, "without_it": each.effect}
                for each in facts.missing_indexes
            ],
        ),
    }


def ledger(facts: Facts) -> list[Record]:
    return [
        {"thread": facts.thread(entry.thread), "state": entry.state}
        | described(entry.subject, facts.names)
        | {"age_days": entry.age_days, "events": entry.events, "bytes": entry.bytes}
        for entry in facts.entries
    ]


def _largest_events(facts: Facts) -> Iterator[Record]:
    for event in sorted(facts.census.largest, reverse=True):
        where = {"thread": facts.thread(event.thread), **described(event.subject, facts.names)}
        yield where | {"path": event.path, "sequence": event.sequence, "bytes": event.size}


def _projectors(facts: Facts) -> Iterator[Record]:
    for each in sorted(facts.backlogs, key=lambda each: -each.behind.bytes):
        yield {
            "projector": facts.names.in_schema(each.projector, KNOWN_PROJECTORS, "projector"),
            "cursor": each.cursor,
            "lag_events": each.behind.events,
            "lag_bytes": each.behind.bytes,
            "needed_events": each.needed_events,
        }


def _age(days: int | None) -> str:
    if days is None:
        return "undated"
    return next((name for limit, name in _AGES.items() if days < limit), "older")


def _trees(facts: Facts) -> Iterator[Record]:
    for tree in facts.storage.trees if facts.opened.is_database else ():
        index_of = "" if tree.name == tree.table else facts.tree(tree.table)
        sizes = {"content_bytes": tree.content_bytes, "disk_bytes": tree.disk_bytes}
        yield {"name": facts.tree(tree.name), "index_of": index_of, "rows": tree.rows} | sizes


def _start_up(facts: Facts) -> Iterator[Record]:
    """v1's projectors each read their own backlog, and v2 decodes every projected row."""
    verified = (tree for tree in facts.storage.trees if tree.name.startswith(PREFIX))
    if facts.backlogs:
        yield {
            "replayed_events": sum(each.behind.events for each in facts.backlogs),
            "replayed_bytes": sum(each.behind.bytes for each in facts.backlogs),
            "verified_bytes": sum(tree.content_bytes or 0 for tree in verified),
            "threads": len(facts.threads),
            "open_threads": len({each.thread for each in facts.entries if each.state == "open"}),
        }


def _serving(facts: Facts) -> Iterator[Record]:
    for id, own in list(totals(facts.served, lambda each: each.thread).items())[:_MEASURED_THREADS]:
        events = facts.excerpts.of_thread(id, own.last)
        measure = partial(serving_costs, events, facts.excerpts)
        if events and (costs := facts.attempt(f"Thread {facts.thread(id)}", measure)):
            counts = {"events": own.events, "measured_events": len(events)}
            yield {"thread": facts.thread(id)} | counts | costs


def _command_model(facts: Facts) -> Iterator[Record]:
    in_v1 = [each for each in facts.entries if each.thread and not (each.is_v2 or each.is_legacy)]
    if in_v1:
        busiest = heaviest(in_v1, lambda each: each.age_days)
        day = total(each for each in in_v1 if each.age_days == busiest)
        events = [e for e in facts.excerpts.read(None, day.last) if not e.is_v2][-day.events :]
        if costs := facts.attempt("The busiest day", partial(model_costs, events)):
            yield {"events": day.events, "measured_events": len(events)} | costs
