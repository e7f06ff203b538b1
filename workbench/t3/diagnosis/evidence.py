"""What a finding about a T3 file may point at, and how it is put."""

from collections.abc import Mapping
from typing import Unpack, cast

from workbench.base.text import show_bytes
from workbench.diagnosis.content.json_paths import dominant
from workbench.diagnosis.finding import Evidence, grade, sizeable
from workbench.diagnosis.names import joined, steps_of
from workbench.diagnosis.tables import keys_sql
from workbench.t3.diagnosis.events import Topic, described
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.files.known_schema import EVENTS

_CURSORS = "SELECT * FROM projection_state"
_KINDS = "'$.activity.kind', '$.activity.payload.itemType', '$.type'"
_ONE_EVENT = f"SELECT stream_id, event_type, json_extract(payload_json, {_KINDS}) FROM {EVENTS}"


class LogEvidence(Evidence, total=False):
    type: str  # of the events
    kind: str  # of their activity or item
    thread: str
    threads: int
    messages: int
    records: int  # that the events leave
    events: int
    sequence: int
    sequences: list[int]
    largest_sequence: int
    last_sequence: int
    lines: list[int]  # of a JSON Lines log
    age_days: int | None
    final_bytes: int
    text_bytes: int
    total_bytes: int
    rewritten_bytes: int
    archived_bytes: int
    deleted_bytes: int
    beside_payloads_bytes: int
    indexes: list[str]  # statements that would create them
    migrations: list[int]
    columns: list[str]
    projector: str
    cursor: int
    lag_events: int
    lag_bytes: int
    needed_events: int | None
    largest_page_bytes: int


def about(facts: Facts, topic: Topic, **more: Unpack[LogEvidence]) -> LogEvidence:
    names = described(topic, facts.names)
    place = LogEvidence(table=EVENTS, column="payload_json")
    return {**place, "type": names["type"], "kind": names["kind"], **more}


def with_sql(facts: Facts, found: Evidence) -> Evidence:
    """With SQL that shows what is masked in it. A JSON Lines log has nothing to run that on."""
    evidence, masked = cast(LogEvidence, found).copy(), facts.names.masked
    if not facts.opened.is_database:
        return evidence
    if evidence.get("path") in masked:
        evidence["path_sql"] = keys_sql(EVENTS, "payload_json", evidence["path"])
    thread, about = evidence.get("thread"), {key: evidence.get(key) for key in ("type", "kind")}
    if evidence.get("projector") in masked:
        evidence["sql"] = _CURSORS
    elif masked & {thread, evidence.get("type"), *evidence.get("kind", "").split()}:
        examples = (
            each.last
            for each in facts.entries
            if thread in (None, facts.thread(each.thread))
            and ("type" not in evidence or _is_about(facts, each.topic, about))
        )
        if (sequence := next(examples, None)) is not None:
            evidence["sql"] = f"{_ONE_EVENT} WHERE sequence = {sequence}"
    return evidence


def _is_about(facts: Facts, topic: Topic, about: Mapping[str, object]) -> bool:
    own = described(topic, facts.names)
    return own["type"] == about["type"] and about["kind"] in ("", own["kind"])


_LEAST_EVENTS = 1000


def shrink_command(*dropped: str) -> str:
    flags = "".join(f" --drop {what}" for what in dropped)
    return f"`workbench shrink FILE --into NEW.sqlite{flags}`"


def part(facts: Facts, count: float) -> str:
    return f"{show_bytes(count)} ({facts.share(count):.0%} of all payloads)"


def named(facts: Facts, topic: Topic) -> str:
    about = described(topic, facts.names)
    return about["type"] + (f" ({about['kind']})" if about["kind"] else "")


def largest_path(facts: Facts, topic: Topic) -> str:
    """The deepest that has most of these events' bytes. With many small fields, that is shallow."""
    sizes = {
        steps_of(path): size
        for (each, path), size in facts.scan.contents.by_topic.items()
        if each == topic
    }
    return joined(dominant(sizes, 0.5))


def many(events: float) -> float:
    return grade(events, _LEAST_EVENTS / 2, _LEAST_EVENTS)


def reaches(value: float, threshold: float) -> float:
    """In full at the threshold, and fading to nothing at 85% of it."""
    return grade(value, 0.85 * threshold, threshold)


def large_share(facts: Facts, size: float, threshold: float) -> float:
    """The share of all payloads, faded out below the threshold."""
    share = min(facts.share(size), 1)
    return share * reaches(share, threshold) * sizeable(size)
