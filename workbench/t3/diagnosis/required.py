"""The keys that T3 requires of a payload. Valid JSON without one stops a replay all the same.

Our pipeline reads an absent key as null. T3 does so only where its schema gives a default.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NotRequired, get_args, get_origin, is_typeddict

from workbench.t3.pipeline.transport.shapes import Default, fields, record_in
from workbench.t3.pipeline.v1.payloads import PAYLOADS
from workbench.t3.pipeline.v2.events import CARRIES
from workbench.t3.pipeline.v2.store.entity import PREFIX

_MOST_SEQUENCES = 10
_HAVE_DEFAULTS = {"implementedAt", "implementationThreadId", "autoSettleDisabledAt", "payload"}
# v2 keys that may be null, or that our pipeline does not read, by the end of their table's name.
_ALSO_IN_V2 = {
    "threads": "modelSelection branch worktreePath activeProviderThreadId lineage forkedFrom"
    " archivedAt deletedAt",
    "runs": "modelSelection providerThreadId userMessageId rootNodeId activeAttemptId startedAt"
    " completedAt checkpointId contextHandoffId",
    "run_attempts": "providerTurnId reason startedAt completedAt",
    "nodes": "runId parentNodeId countsForRun providerThreadId providerTurnId nativeItemRef"
    " runtimeRequestId checkpointScopeId startedAt completedAt",
    "messages": "runId nodeId text attachments",
    "turn_items": "runId nodeId providerThreadId providerTurnId nativeItemRef parentItemId title"
    " startedAt completedAt",
}


@dataclass(frozen=True)
class Required:
    keys: frozenset[str]
    inside: tuple[tuple[str, "Required"], ...] = ()  # objects, or lists of them

    def absent_from(self, value: dict[str, Any]) -> list[str]:
        absent = [] if value.keys() >= self.keys else sorted(self.keys - value.keys())
        for key, required in self.inside:
            member = value.get(key)
            step, members = (f"{key}[]", member) if type(member) is list else (key, (member,))
            for each in members:
                if type(each) is dict and (found := required.absent_from(each)):
                    absent += [f"{step}.{path}" for path in found]
                    break
        return absent


@dataclass
class Absence:
    events: int = 0
    sequences: list[int] = field(default_factory=list)  # the first few
    last: int = 0
    threads: Counter[bytes] = field(default_factory=Counter)


class Absences(dict[tuple[bytes, bool], dict[str, Absence]]):
    """By event type and whether it is v2's, and then by path."""

    def add(self, type: tuple[bytes, bool], paths: list[str], sequence: int, thread: bytes) -> None:
        for path in paths:
            absence = self.setdefault(type, {}).setdefault(path, Absence())
            absence.events += 1
            absence.sequences += [sequence] if absence.events <= _MOST_SEQUENCES else []
            absence.last = sequence
            absence.threads[thread] += 1


@cache
def required_of(type: bytes, *, is_v2: bool) -> Required | None:
    name = type.decode(errors="replace")
    if not is_v2:
        return _of_shape(PAYLOADS[name]) if name in PAYLOADS else None
    if (entity := CARRIES.get(name)) is None:
        return None
    also = _ALSO_IN_V2.get(entity.name.removeprefix(PREFIX), "")
    keys = (key for key, hint in entity.fields.items() if _is_required(key, hint))
    return Required(frozenset((*keys, *also.split())))


def _of_shape(shape: Any) -> Required:
    hints = fields(shape)
    records = ((key, record_in(hint)) for key, hint in hints.items())
    inside = ((key, _of_shape(record)) for key, record in records if is_typeddict(record))
    keys = frozenset(key for key, hint in hints.items() if _is_required(key, hint))
    return Required(keys, tuple(each for each in inside if each[1].keys))


def _is_required(key: str, hint: Any) -> bool:
    has_default = key in _HAVE_DEFAULTS or any(isinstance(a, Default) for a in get_args(hint))
    return get_origin(hint) is not NotRequired and not has_default
