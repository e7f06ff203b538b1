"""The facts as tables: where the bytes are, and what they will cost."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from workbench.diagnosis.finding import Record, Table
from workbench.diagnosis.tables import MOST_ROWS, file_tables
from workbench.t3.diagnosis.events import Topic, described
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.diagnosis.scan import RECENT_EVENTS, Entry, Total, heaviest, total, totals
from workbench.t3.files.known_schema import PREFIX

_MEASURED_THREADS, _MISSED_EVENTS = 3, 100
_LARGEST_READ = 4  # times an excerpt's bytes, since reading takes far less than replaying


def _serving_rows(facts: Facts) -> Iterator[Record]:
    logged = totals(facts.served, lambda each: each.thread)
    sizes = {id: own.bytes for id, own in logged.items()}
    for id, pruned in facts.pruned.items():
        if pruned.is_open:
            sizes[id] = max(pruned.bytes, sizes.get(id, 0))
    for id in sorted(sizes, key=lambda id: -sizes[id])[:_MEASURED_THREADS]:
        own = logged.get(id, Total())
        if costs := _serving_costs(facts, id, own, sizes[id]):
            yield {"thread": facts.thread(id), "events": own.events} | costs


def _serving_costs(facts: Facts, id: str, own: Total, size: int) -> Record | None:
    """From the file's tables, where those can answer."""
    if (excerpts := facts.excerpts) is None:
        return None
    if facts.opened.is_database and size <= _LARGEST_READ * excerpts.most_bytes:
        costs = excerpts.serving_from_tables(id, own.last, _MISSED_EVENTS, is_v2=facts.is_v2(id))
        if costs:
            return {"measured_events": own.events} | costs
    name = f"Thread {facts.thread(id)}"
    if id in facts.pruned:
        facts.unexamined.append(f"{name} was not opened: its events are pruned.")
        return None
    events = excerpts.of_thread(id, own.last)
    measure = partial(excerpts.serving_from_events, events, _MISSED_EVENTS)
    costs = facts.attempt(name, measure) if events else None
    return {"measured_events": len(events)} | costs if costs else None


_MODEL_PART = 6  # of an excerpt, since three models fold it and every diagnosis waits for them
_AGES = {1: "under a day", 7: "under a week", 30: "under 30 days", 90: "under 90 days"}
_EXCERPT = (
    "Where measured events are fewer than events, only the newest were replayed, so the real "
    "costs are at least these. --full takes all."
)


def tables_of(facts: Facts) -> dict[str, Table]:
    names, contents = facts.names, facts.scan.contents
    sampling = (
        f"Estimated from {contents.sampled:,} events, chosen in proportion to their size. "
        "The error is a 95% margin."
        if contents.stride
        else ""
    )

    def by(title: str, key: Callable[[Entry], Record], note: str = "") -> Table:
        sums = totals(facts.entries, lambda entry: tuple(key(entry).items())).items()
        rows = [dict(labels) | {"events": n.events, "bytes": n.bytes} for labels, n in sums]
        return Table(title, rows[:MOST_ROWS], note)

    paths = sorted(contents.paths.items(), key=lambda item: -item[1].bytes)[:MOST_ROWS]
    general = file_tables(facts.file)
    return {
        **(general if facts.opened.is_database else {"storage": Table("Tables and indexes", [])}),
        "types": by("Event types", lambda e: {"type": described(e.topic, names)["type"]}),
        "kinds": by("Kinds of event", lambda e: described(e.topic, names)),
        "paths": Table(
            "JSON paths",
            [
                {"path": path or "(top level)", "bytes": round(n.bytes), "error_bytes": n.error}
                | {"why": _why_a_path(facts, path)}
                for path, n in paths
            ],
            sampling,
        ),
        "threads": Table("Threads", list(_threads(facts))),
        "states": by("Thread states", lambda e: {"state": e.state}),
        "ages": by("Ages", lambda e: {"age": _age(e.age_days)}, "Counted from the newest event."),
        "recent": Table(
            f"The last {RECENT_EVENTS:,} events",
            [
                described(topic, names) | {"events": events}
                for topic, events in Counter(facts.scan.recent).most_common(MOST_ROWS)
            ],
        ),
        "largest_events": Table("Largest events", list(_largest_events(facts))),
        "duplicates": Table(
            "Long strings that were stored before",
            [
                described(topic, names) | {"path": path, "bytes": size}
                for (topic, path), size in contents.repeated.most_common(MOST_ROWS)
            ],
            "A lower bound, since a sample misses rare repeats." if contents.stride else "",
        ),
        "projectors": Table("Projectors", list(_projectors(facts))),
        "start_up": Table("The next start-up", list(_start_up(facts))),
        "serving": Table(
            "Opening the heaviest open threads",
            list(_serving_rows(facts)),
            "A v1 thread opens on its last ten turns. "
            f"A reconnect has missed up to {_MISSED_EVENTS} events. {_EXCERPT}",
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


def finest_rows(facts: Facts) -> list[Record]:
    return [
        {"thread": facts.thread(entry.thread), "state": entry.state}
        | described(entry.topic, facts.names)
        | {"age_days": entry.age_days, "events": entry.events, "bytes": entry.bytes}
        for entry in facts.entries
    ]


def _threads(facts: Facts) -> Iterator[Record]:
    parts = totals(facts.entries, lambda each: (each.thread, each.topic))
    largest = {id: (topic, own) for (id, topic), own in reversed(parts.items())}
    threads = totals(facts.entries, lambda each: (each.thread, each.state))
    for (id, state), own in list(threads.items())[:MOST_ROWS]:
        topic, part = largest[id]
        why = f"{part.bytes / (own.bytes or 1):.0%} is {_briefly(facts, topic)}"
        sizes = {"events": own.events, "bytes": own.bytes}
        pruned = "; its older events are pruned" if id in facts.pruned else ""
        yield {"thread": facts.thread(id), "state": state} | sizes | {"why": why + pruned}


def _why_a_path(facts: Facts, path: str) -> str:
    contents = facts.scan.contents
    sizes = Counter({of: n for (of, each), n in contents.by_topic.items() if each == path})
    (topic, size), whole = sizes.most_common(1)[0], sizes.total() or 1
    repeats = min(sum(n for (_, each), n in contents.repeated.items() if each == path) / whole, 1)
    why = f"{size / whole:.0%} is in {_briefly(facts, topic)}"
    return f"{why}; {repeats:.0%} repeats" if repeats >= 0.1 else why


def _briefly(facts: Facts, topic: Topic) -> str:
    names = described(topic, facts.names)
    return names["kind"] or names["type"]


def _largest_events(facts: Facts) -> Iterator[Record]:
    for event in sorted(facts.scan.largest, reverse=True):
        where = {"thread": facts.thread(event.thread), **described(event.topic, facts.names)}
        yield where | {
            "path": facts.scan.contents.name(event.node),
            "sequence": event.sequence,
            "bytes": event.size,
        }


def _projectors(facts: Facts) -> Iterator[Record]:
    for each in sorted(facts.backlogs, key=lambda each: -each.behind.bytes):
        yield {
            "projector": facts.names.component("projector", each.projector),
            "cursor": each.cursor,
            "lag_events": each.behind.events,
            "lag_bytes": each.behind.bytes,
            "needed_events": each.needed_events,
        }


def _age(days: int | None) -> str:
    if days is None:
        return "undated"
    return next((name for limit, name in _AGES.items() if days < limit), "older")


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


def _command_model(facts: Facts) -> Iterator[Record]:
    in_v1 = [each for each in facts.entries if each.thread and not (each.is_v2 or each.is_legacy)]
    if in_v1 and facts.excerpts:
        busiest = heaviest(in_v1, lambda each: each.age_days)
        day = total(each for each in in_v1 if each.age_days == busiest)
        excerpts = facts.excerpts.divided(_MODEL_PART)
        events = [e for e in excerpts.read(None, day.last) if not e.is_v2][-day.events :]
        if costs := facts.attempt("The busiest day", partial(excerpts.command_model, events)):
            yield {"events": day.events, "measured_events": len(events)} | costs
