"""Reading a thread from the tables: all of it, or a window on its newest part."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

from workbench.t3.pipeline.refusals import ThreadNotFound
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.transport.javascript import Json, stringify
from workbench.t3.pipeline.v2.statuses import UNFINISHED_RUN, one_of
from workbench.t3.pipeline.v2.tables import (
    ATTEMPTS,
    ITEMS,
    LISTS,
    NODES,
    PREFIX,
    RUNS,
    SUBAGENTS,
    THREADS,
    UNFINISHED,
    bindings,
)
from workbench.t3.pipeline.v2.writer import GET_THREAD, PER_RUN

# The visible timeline: what a fork inherits, its marker, and then its own items.

INTERRUPT_REQUEST, _INTERRUPT_RESULT = "run_interrupt_request", "run_interrupt_result"
_MARKER_PREFIX = "turn-item:fork:"


@dataclass
class Generation:
    """A thread, or one of its ancestors, with the items that it gives to the timeline."""

    thread: Json
    items: list[Json]
    has_fork_run: bool = True  # if not, nothing is inherited from it or from before it
    stored_markers: list[Json] = field(default_factory=list)


class Visibility:
    """Which of a projection's own items are hidden."""

    def __init__(self, projection: Json) -> None:
        self._runs = {run["id"]: run["status"] for run in projection["runs"]}
        asked = {i.get("runId") for i in projection["turnItems"] if i["type"] == INTERRUPT_REQUEST}
        self._superseded = {
            (attempt["runId"], attempt["rootNodeId"])
            for attempt in projection["attempts"]
            if attempt["status"] == "superseded" and attempt["runId"] not in asked
        }

    def shows(self, item: Json) -> bool:
        status = self._runs.get(item.get("runId"))
        queued = item["type"] == "user_message" and item.get("inputIntent") == "queued_turn"
        dropped = status == "rolled_back" or (queued and status == "cancelled")
        return not dropped and self.passes_on(item)

    def passes_on(self, item: Json) -> bool:
        """A fork keeps what its source has since rolled back."""
        place = item.get("runId"), item.get("nodeId")
        return item["type"] != _INTERRUPT_RESULT or place not in self._superseded


def fork_source(thread: Json) -> Json | None:
    source: Json | None = thread.get("forkedFrom")
    return source if source and source["type"] == "run" and "threadId" in source else None


def ancestors(thread: Json, load: Callable[[str], Json]) -> Iterator[tuple[Json, str | None]]:
    """Each ancestor, nearest first, with the run that was forked. A cycle ends the line."""
    seen = {thread["id"]}
    while (source := fork_source(thread)) and source["threadId"] not in seen:
        seen.add(source["threadId"])
        thread = load(source["threadId"])
        yield thread, source.get("runId")


def visible_rows(line: Sequence[Generation]) -> list[Json]:
    """`line` starts with the thread itself."""
    rows: list[Json] = []
    for source, fork in pairwise(reversed(line)):
        rows += [row(item, "inherited") for item in (*source.stored_markers, *source.items)]
        rows = [each | {"visibility": "inherited"} for each in rows] if source.has_fork_run else []
        rows.append(
            row(_marker(fork.thread), "synthetic") | {"sourceThreadId": source.thread["id"]}
        )
    return renumbered([*rows, *(row(item, "local") for item in line[0].items)])


def row(item: Json, visibility: str) -> Json:
    source = {"sourceThreadId": item["threadId"], "sourceItemId": item["id"]}
    return {"position": 0, "visibility": visibility, **source, "item": item}


def renumbered(rows: Iterable[Json]) -> list[Json]:
    return [each | {"position": position} for position, each in enumerate(rows)]


def identity(each: Json) -> tuple[str, str]:
    return each["sourceThreadId"], each["sourceItemId"]


def _marker(fork: Json) -> Json:
    return {
        "id": _MARKER_PREFIX + fork["id"],
        "threadId": fork["id"],
        **dict.fromkeys(("runId", "nodeId", "providerTurnId", "nativeItemRef", "parentItemId")),
        "ordinal": 0,
        "status": "completed",
        "title": "Forked from conversation",
        "startedAt": None,
        "completedAt": fork["createdAt"],
        "updatedAt": fork["createdAt"],
        "type": "fork",
        "source": fork["forkedFrom"],
        "targetThreadId": fork["id"],
    }


# A whole thread: every record that it has, and those of each ancestor.

OWN = "thread_id = :thread_id"
_IS_BOUND = f"provider_session_id IN (SELECT provider_session_id FROM {bindings.name} WHERE {OWN})"
ROWS_OF_A_THREAD = {
    "providerSessions": _IS_BOUND,
    "providerThreads": f"""{OWN}
        OR owner_node_id IN (SELECT node_id FROM {NODES.name} WHERE {OWN})
        OR provider_thread_id IN (SELECT provider_thread_id FROM {SUBAGENTS.name} WHERE {OWN})""",
    "contextTransfers": "source_thread_id = :thread_id OR target_thread_id = :thread_id",
}
_ORDER = {
    "runs": "ordinal, run_id",
    "attempts": "run_id, attempt_ordinal",
    "nodes": "started_at, node_id",
    "subagents": "started_at, subagent_id",
    "providerSessions": "updated_at, provider_session_id",
    "providerThreads": "coalesce(first_run_ordinal, 0), provider_thread_id",
    "providerTurns": "provider_thread_id, ordinal",
    "runtimeRequests": "created_at, runtime_request_id",
    "messages": "created_at, message_id",
    "plans": "plan_id",
    "turnItems": "ordinal, turn_item_id",
    "checkpointScopes": "ordinal_within_parent, scope_id",
    "checkpoints": "scope_id, ordinal_within_scope",
    "contextHandoffs": "rowid",
    "contextTransfers": "rowid",
}


@cache
def _listing(name: str, where: str) -> Statement:
    table = LISTS[name].name
    return Statement(f"SELECT payload_json FROM {table} WHERE {where} ORDER BY {_ORDER[name]}")


def records(db: Database, name: str, where: str, values: Mapping[str, object]) -> list[Json]:
    """Part of one of a projection's lists, in that list's order."""
    decode = LISTS[name].decode
    return [decode(json.loads(text)) for (text,) in db.run(_listing(name, where), values)]


def get_thread(db: Database, thread_id: str) -> Json:
    """Only the thread's own row. A deleted thread can still be read."""
    if (text := db.value(GET_THREAD, {"thread_id": thread_id})) is None:
        raise ThreadNotFound(f"thread {thread_id!r} is unknown")
    return THREADS.decode(json.loads(text))


def _get_ancestor(db: Database, thread_id: str) -> Json:
    try:
        return get_thread(db, thread_id)
    except ThreadNotFound:
        raise ThreadNotFound(
            f"the thread was forked from {thread_id!r}, which is missing"
        ) from None


def thread_projection(db: Database, thread_id: str) -> Json:
    thread = get_thread(db, thread_id)
    lists = _lists(db, thread_id)
    line = [Generation(thread, list(filter(Visibility(lists).shows, lists["turnItems"])))]
    for source, run_id in ancestors(thread, lambda each: _get_ancestor(db, each)):
        line.append(_inheritance(source, _lists(db, source["id"]), run_id))
    return assembled(thread, lists, visible_rows(line))


def assembled(thread: Json, lists: Json, rows: list[Json]) -> Json:
    first_shown = {
        item.get("messageId"): item["ordinal"]
        for item in reversed(lists["turnItems"])
        if item["type"] in ("user_message", "assistant_message")
    }
    messages = sorted(lists["messages"], key=lambda each: first_shown.get(each["id"], math.inf))
    ordered = {name: messages if name == "messages" else lists[name] for name in LISTS}
    return {"thread": thread, **ordered, "visibleTurnItems": rows, "updatedAt": thread["updatedAt"]}


def _lists(db: Database, thread_id: str) -> Json:
    key = {"thread_id": thread_id}
    return {name: records(db, name, ROWS_OF_A_THREAD.get(name, OWN), key) for name in LISTS}


def _inheritance(source: Json, lists: Json, run_id: str | None) -> Generation:
    ordinals, visibility = {run["id"]: run["ordinal"] for run in lists["runs"]}, Visibility(lists)
    if run_id not in ordinals:
        return Generation(source, [], has_fork_run=False)
    inherited = {each for each, ordinal in ordinals.items() if ordinal <= ordinals[run_id]}
    inherited |= {None} if source.get("historyOrigin") == "v1_import" else set()
    items = lists["turnItems"]
    return Generation(
        source,
        [item for item in items if item.get("runId") in inherited and visibility.passes_on(item)],
        stored_markers=[
            item for item in items if item["type"] == "fork" and visibility.shows(item)
        ],
    )


# The records that go with a window: those that are unfinished, and those that its items name.

_UNFINISHED = {table: f"{OWN} AND {where}" for table, where in UNFINISHED.items()} | {
    "runs": f"{OWN} AND {one_of('status', UNFINISHED_RUN)}",
    "runtime_requests": f"{OWN} AND status = 'pending'",
    "provider_sessions": f"{_IS_BOUND} AND status NOT IN ('stopped', 'error')",
    "provider_threads": f"{OWN} AND status = 'active'",
    "context_transfers": "target_thread_id = :thread_id AND status = 'pending'",
}
_EXTRA_ITEMS = f"""rowid IN (
    SELECT rowid FROM {ITEMS.name} WHERE {OWN} AND type = '{INTERRUPT_REQUEST}'
        AND run_id IN (SELECT value FROM json_each(:interrupted))
    UNION SELECT * FROM (
        SELECT rowid FROM {ITEMS.name} WHERE {OWN}
        ORDER BY ordinal DESC, turn_item_id DESC LIMIT 1))"""
_NODES_AND_PARENTS = f"""node_id IN (
    WITH RECURSIVE wanted (id) AS (
        SELECT value FROM json_each(:nodes)
        UNION SELECT node_id FROM {NODES.name} WHERE {_UNFINISHED["nodes"]}
        UNION SELECT parent_node_id FROM {NODES.name} JOIN wanted ON node_id = id)
    SELECT id FROM wanted)"""


def linked_records(db: Database, thread_id: str, shown: list[Json]) -> Json:
    key = {"thread_id": thread_id}

    def load(name: str, **links: str) -> list[Json]:
        """`links` maps columns to ids. Each is a search of its own, so that each has an index."""
        table = LISTS[name].name
        searches = [f"{column} IN (SELECT value FROM json_each(:{column}))" for column in links]
        searches += filter(None, [_UNFINISHED.get(table.removeprefix(PREFIX))])
        union = " UNION ".join(f"SELECT rowid FROM {table} WHERE {each}" for each in searches)
        return records(db, name, f"rowid IN ({union})", key | links)

    interrupted = _ids("runId", [item for item in shown if item["type"] == _INTERRUPT_RESULT])
    extra = records(db, "turnItems", _EXTRA_ITEMS, key | {"interrupted": interrupted})
    by_id = {item["id"]: item for item in (*extra, *shown)}
    items = sorted(by_id.values(), key=lambda item: (item["ordinal"], item["id"]))
    runs = load("runs", run_id=_ids("runId", items))
    run_ids, live_runs = _ids("id", runs), [run for run in runs if run["status"] in UNFINISHED_RUN]
    attempts = load("attempts", run_id=run_ids)
    subagents = load("subagents", subagent_id=_ids("subagentId", items))
    requests = load("runtimeRequests", runtime_request_id=_ids("requestId", items))
    turns = load("providerTurns", provider_turn_id=_ids("providerTurnId", items, attempts))
    node_ids = _ids(
        "nodeId rootNodeId parentNodeId", items, runs, attempts, subagents, requests, turns
    )
    nodes = records(db, "nodes", _NODES_AND_PARENTS, key | {"nodes": node_ids})
    threads = load(
        "providerThreads",
        provider_thread_id=_ids("providerThreadId", items, runs, subagents),
        owner_node_id=_ids("id", nodes),
    )
    checkpoints = load("checkpoints", checkpoint_id=_ids("checkpointId", items, runs))
    return {
        "turnItems": items,
        "runs": runs,
        "attempts": attempts,
        "nodes": nodes,
        "subagents": subagents,
        "runtimeRequests": requests,
        "providerTurns": turns,
        "providerThreads": threads,
        "providerSessions": load(
            "providerSessions", provider_session_id=_ids("providerSessionId", threads)
        ),
        "checkpoints": checkpoints,
        "checkpointScopes": load(
            "checkpointScopes", scope_id=_ids("scopeId checkpointScopeId", checkpoints, nodes)
        ),
        "messages": load(
            "messages",
            message_id=_ids("messageId userMessageId", items, runs),
            run_id=_ids("id", live_runs),
        ),
        "plans": load("plans", plan_id=_ids("planId", items)),
        "contextHandoffs": load(
            "contextHandoffs", context_handoff_id=_ids("contextHandoffId", items, runs)
        ),
        "contextTransfers": load("contextTransfers", target_run_id=run_ids),
    }


def _ids(fields: str, *groups: list[Json]) -> str:
    named = (each.get(field) for group in groups for each in group for field in fields.split())
    return stringify(sorted({each for each in named if isinstance(each, str)}))


# The newest part of a thread. SQL limits what is read from the thread and from each ancestor.

ROWS = 75
_READ = ROWS + 2  # room for an anchor, and for one row that shows whether there are more
_NO_LIMIT = 2**62

Anchor = tuple[str, str]  # a row's source thread and item


def _newest(eligible: str) -> Statement:
    return Statement(
        f"""SELECT item.payload_json FROM {ITEMS.name} item
        LEFT JOIN {RUNS.name} run ON run.run_id = item.run_id AND run.thread_id = item.thread_id
        WHERE item.thread_id = :thread_id AND item.ordinal <= :highest AND ({eligible})
        AND NOT (item.type = '{_INTERRUPT_RESULT}'
            AND EXISTS (SELECT 1 FROM {ATTEMPTS.name} WHERE run_id = item.run_id
                AND root_node_id = item.node_id AND status = 'superseded')
            AND NOT EXISTS (SELECT 1 FROM {ITEMS.name} WHERE thread_id = item.thread_id
                AND run_id = item.run_id AND type = '{INTERRUPT_REQUEST}'))
        ORDER BY item.ordinal DESC, item.turn_item_id DESC LIMIT {_READ}"""
    )


_LOCAL = _newest(
    """run.status IS NOT 'rolled_back' AND NOT (run.status IS 'cancelled'
    AND item.type = 'user_message'
    AND json_extract(item.payload_json, '$.inputIntent') IS 'queued_turn')"""
)
_INHERITED = _newest("run.ordinal <= :fork_run OR (item.run_id IS NULL AND :imported)")
_RUN_ORDINAL = Statement(
    f"SELECT ordinal FROM {RUNS.name} WHERE run_id = :run_id AND thread_id = :thread_id"
)
_ITEM_ORDINAL = Statement(
    f"SELECT ordinal FROM {ITEMS.name} WHERE turn_item_id = :item_id AND thread_id = :thread_id"
)


def window_projection(db: Database, thread_id: str) -> Json:
    """Shaped like a whole projection, with only the records that its rows or live work need."""
    line, _ = _read_line(db, thread_id, None)
    lists = linked_records(db, thread_id, line[0].items)
    return assembled(line[0].thread, lists, visible_rows(line))


def rows_through(db: Database, thread_id: str, anchor: Anchor) -> tuple[list[Json], bool]:
    """The rows up to an anchor, and whether it could be placed. If not, the newest rows."""
    line, placed = _read_line(db, thread_id, anchor)
    rows = visible_rows(line)
    owner = _owner(line, anchor) if placed else 0
    newer = {_MARKER_PREFIX + each.thread["id"] for each in line[:owner]}
    return [row for row in rows if row["sourceItemId"] not in newer], placed


def _read_line(
    db: Database, thread_id: str, anchor: Anchor | None
) -> tuple[list[Generation], bool]:
    thread = get_thread(db, thread_id)
    sources = list(ancestors(thread, lambda each: _get_ancestor(db, each)))
    line = [Generation(thread, []), *(Generation(source, []) for source, _ in sources)]
    owner, cap = _place(db, line, anchor)
    for depth, generation in enumerate(line):
        values: Json = {"thread_id": generation.thread["id"], "highest": _NO_LIMIT}
        if depth:
            fork_run = db.value(_RUN_ORDINAL, values | {"run_id": sources[depth - 1][1]})
            if fork_run is None:
                generation.has_fork_run = False
                break
            imported = generation.thread.get("historyOrigin") == "v1_import"
            # Positions follow runs, so this skips whatever the source did after the fork.
            values |= {"fork_run": fork_run, "imported": imported}
            values["highest"] = (fork_run + 1) * PER_RUN - 1
        if depth == owner and cap is not None:
            values["highest"] = min(values["highest"], cap)
        if depth >= owner:
            texts = db.run(_INHERITED if depth else _LOCAL, values).fetchall()
            generation.items = [ITEMS.decode(json.loads(text)) for (text,) in reversed(texts)]
    return line, cap is not None


def _place(db: Database, line: list[Generation], anchor: Anchor | None) -> tuple[int, int | None]:
    """The depth of the anchor's thread, and the highest ordinal to read there."""
    if anchor is None or (owner := _owner(line, anchor)) == len(line):
        return 0, None
    thread_id, item_id = line[owner].thread["id"], anchor[1]
    if item_id == _MARKER_PREFIX + thread_id:
        return owner, -1
    ordinal = db.value(_ITEM_ORDINAL, {"thread_id": thread_id, "item_id": item_id})
    return (0, None) if ordinal is None else (owner, ordinal)


def _owner(line: list[Generation], anchor: Anchor) -> int:
    ids = [each.thread["id"] for each in line]
    forked = anchor[1].removeprefix(_MARKER_PREFIX)
    wanted = forked if forked != anchor[1] and forked in ids else anchor[0]
    return ids.index(wanted) if wanted in ids else len(line)
