"""What a finding about a T3 file may point at, beyond tables and paths."""

from collections.abc import Mapping
from typing import Unpack, cast

from workbench.diagnosis.finding import Evidence
from workbench.diagnosis.wording import keys_sql
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.diagnosis.schema import EVENTS
from workbench.t3.diagnosis.subjects import Subject, described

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
    calculated: list[str]  # the keys here that come from a formula, not from a measurement
    archived_bytes: int
    deleted_bytes: int
    beside_payloads_bytes: int
    indexes: list[str]  # statements that would create them
    projector: str
    cursor: int
    lag_events: int
    lag_bytes: int
    needed_events: int | None
    largest_page_bytes: int


def about(facts: Facts, subject: Subject, **more: Unpack[LogEvidence]) -> LogEvidence:
    names = described(subject, facts.names)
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
            and ("type" not in evidence or _is_about(facts, each.subject, about))
        )
        if (sequence := next(examples, None)) is not None:
            evidence["sql"] = f"{_ONE_EVENT} WHERE sequence = {sequence}"
    return evidence


def _is_about(facts: Facts, subject: Subject, about: Mapping[str, object]) -> bool:
    own = described(subject, facts.names)
    return own["type"] == about["type"] and about["kind"] in ("", own["kind"])
