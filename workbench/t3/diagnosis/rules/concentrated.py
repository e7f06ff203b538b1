"""Causes where one event, field, type or thread has far more than its share."""

from collections import Counter
from collections.abc import Iterator

from workbench.base.text import show_bytes
from workbench.diagnosis.finding import Finding, Saving, grade
from workbench.t3.diagnosis.events import ACTIVITY, ITEM, Topic
from workbench.t3.diagnosis.evidence import (
    LogEvidence,
    about,
    large_share,
    largest_path,
    many,
    named,
    part,
    reaches,
)
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.diagnosis.scan import OVERSIZED_BYTES, Total, heaviest, totals
from workbench.t3.files.known_schema import EVENTS, JSON_KEYS

_LARGE_BYTES, _MANY_ROWS = 10_000_000, 5000
_DISTINCT_ACTIVITIES = f"""SELECT count(DISTINCT json_extract(payload_json, '$.activity.id'))
    FROM {EVENTS} WHERE aggregate_kind = 'thread' AND stream_id = ?
    AND event_type = '{ACTIVITY.decode()}' AND json_valid(payload_json)"""
_CAP_IT = "Cap that field before it is stored, or keep it in a file and store a reference."


def oversized_events(facts: Facts) -> Iterator[Finding]:
    scan = facts.scan
    worst = max(scan.largest, default=None)
    if worst and (how := grade(worst.size, OVERSIZED_BYTES / 2, OVERSIZED_BYTES)):
        path, total = scan.contents.name(worst.node), max(scan.oversized_bytes, worst.size)
        others = f" {scan.oversized_events:,} events are over {show_bytes(OVERSIZED_BYTES)}."
        yield Finding(
            "oversized-event",
            f"Event {worst.sequence}, of {named(facts, worst.topic)}, is "
            f"{show_bytes(worst.size)}, "
            f"mostly at {path or 'its top level'}." + (others if scan.oversized_events > 1 else ""),
            about(
                facts,
                worst.topic,
                thread=facts.thread(worst.thread),
                path=path,
                sequence=worst.sequence,
                bytes=worst.size,
                events=max(scan.oversized_events, 1),
                total_bytes=total,
            ),
            f"Whatever reads it must hold it whole, several times over. {_CAP_IT}",
            how * max(0.95 * facts.share(total), 0.15),
            _on_the_wire(worst.topic, worst.size, worst.wire_bytes, "this event"),
        )


def bulky_fields(facts: Facts) -> Iterator[Finding]:
    contents = facts.scan.contents
    for (topic, path), bulk in contents.bulk.items():
        if share := large_share(facts, bulk.stored_bytes, 0.25):
            _, sequence, thread = bulk.largest
            yield Finding(
                "bulky-field",
                f"About {bulk.events:,.0f} events of {named(facts, topic)} take "
                f"{part(facts, bulk.stored_bytes)}, mostly at {path or 'their top level'}.",
                about(
                    facts,
                    topic,
                    path=path,
                    bytes=round(bulk.stored_bytes),
                    thread=facts.thread(thread),
                    largest_sequence=sequence,
                ),
                _CAP_IT,
                0.8 * share,
                _on_the_wire(topic, bulk.stored_bytes, bulk.wire_bytes, "these events"),
            )
    # Events of an ordinary size can add up too. Tool output always does, so it has a higher bar.
    for (topic, path), count in contents.by_topic.most_common(1):
        is_usual = set(path.replace("[]", "").split(".")) <= JSON_KEYS
        usual = 0.5 * large_share(facts, count, 0.5) * reaches(count, _LARGE_BYTES)
        if weight := usual if is_usual else 0.75 * large_share(facts, count, 0.25):
            yield Finding(
                "bulky-field",
                f"{path}, in {named(facts, topic)}, holds about {part(facts, count)}.",
                about(facts, topic, path=path, bytes=count),
                f"Check that clients are not sent it. {_CAP_IT}",
                weight,
            )


def event_storms(facts: Facts) -> Iterator[Finding]:
    """Tools are told apart elsewhere; here they would hide a storm between them."""
    kinds = totals(facts.entries, lambda entry: (*entry.topic[:2], None))
    for topic, own in kinds.items():
        share = own.events / facts.total.events
        is_work = topic[1] in ("delta", "tool.completed", "command_execution")
        if not is_work and (how := many(own.events) * reaches(share, 0.4)):
            among = [each for each in facts.entries if each.topic[:2] == topic[:2]]
            thread = heaviest(among, lambda each: each.thread)
            topic = heaviest(among, lambda each: each.topic)
            yield Finding(
                "event-storm",
                f"{own.events:,} events ({share:.0%} of all) are {named(facts, topic)}."
                + (f" Thread {facts.thread(thread)} has the largest share." if thread else ""),
                about(
                    facts,
                    topic,
                    path=largest_path(facts, topic),
                    thread=facts.thread(thread),
                    events=own.events,
                    bytes=own.bytes,
                ),
                "Find what sends them, and have it write only when something has changed.",
                0.7 * share * how,
            )


def heavy_threads(facts: Facts) -> Iterator[Finding]:
    rows = _activities(facts)
    threads = totals(facts.served, lambda entry: entry.thread)
    sizes = {id: own.bytes for id, own in threads.items()}
    for id, pruned in facts.pruned.items():
        if pruned.is_open:
            rows[id], sizes[id] = max(rows[id], pruned.rows), max(sizes.get(id, 0), pruned.bytes)
    whole = max(facts.total.bytes, sum(sizes.values()), 1)

    def heaviness(id: str) -> float:
        stands_out = reaches(sizes[id], _LARGE_BYTES / 2) * reaches(sizes[id] / whole, 0.5)
        return max(
            grade(rows[id], _MANY_ROWS / 2, _MANY_ROWS),
            grade(sizes[id], 2 * _LARGE_BYTES, 5 * _LARGE_BYTES),
            stands_out if len(sizes) > 3 else 0,
        )

    heavy = sorted(filter(heaviness, sizes), key=lambda id: -heaviness(id) * sizes[id])
    for id in heavy[:1]:
        own, is_v2 = threads.get(id, Total()), facts.is_v2(id)
        summary = (
            f"Thread {facts.thread(id)} has {part(facts, own.bytes)} in {own.events:,} events, "
            f"which make {rows[id]:,} {'item updates' if is_v2 else 'activities'}."
        )
        if id in facts.pruned:
            summary = (
                f"Thread {facts.thread(id)} has {show_bytes(sizes[id])} in {rows[id]:,} "
                f"{'items' if is_v2 else 'activities'}, though its events were pruned."
            )
        yield Finding(
            "heavy-thread",
            f"{summary} {len(heavy):,} threads are heavy." if heavy[1:] else summary,
            LogEvidence(thread=facts.thread(id), events=own.events, bytes=sizes[id]),
            "Continue in a new thread, and update T3. "
            + (
                "Older clients load a v2 thread whole."
                if is_v2
                else "Opening a v1 thread reads all of it, and older servers do on every token."
            ),
            heaviness(id) * max(0.55 * sizes[id] / whole, 0.1),
            facts.saving("stripping" if is_v2 else "scoped summaries", id, own.last),
        )


def _activities(facts: Facts) -> Counter[str]:
    """By thread. One that is written again and again is a single row to whoever reads it."""
    rows = Counter[str]()
    for entry in facts.served:
        rows[entry.thread] += entry.events * (entry.topic[0] in (ACTIVITY, ITEM))
    repeated = facts.scan.amplification.superseded
    if any(type == ACTIVITY and kind != "tool.updated" for type, kind, _ in repeated):
        for id in [id for id in rows if rows[id] > _MANY_ROWS / 2 and not facts.is_v2(id)]:
            rows[id] = facts.opened.reader.number(_DISTINCT_ACTIVITIES, id) or rows[id]
    return rows


def _on_the_wire(topic: Topic, stored: float, sent: float, on: str) -> Saving | None:
    wire = "slimmed" if topic[0] == ACTIVITY else "stripped"
    saving = Saving("json_bytes", "raw", round(stored), wire, round(sent), on)
    return saving if saving.is_worth_telling else None


RULES = (oversized_events, bulky_fields, event_storms, heavy_threads)
