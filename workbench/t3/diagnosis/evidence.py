"""What a finding about a T3 file may point at, beyond tables and paths."""

from typing import Unpack

from workbench.diagnosis.finding import Evidence
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.diagnosis.schema import EVENTS
from workbench.t3.diagnosis.subjects import Subject, described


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
