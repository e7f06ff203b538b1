"""What a diagnosis knows of T3's events: what each is about, needs and repeats."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from types import NoneType
from typing import Any, Literal, NamedTuple, NotRequired, get_args, get_origin, is_typeddict

from workbench.diagnosis.names import Names
from workbench.t3.diagnosis.values import ABSENT, ANY_MODEL, KINDS, NULL, WORDS_IN_PAYLOADS, Check
from workbench.t3.files.known_schema import CARRIES, PREFIX
from workbench.t3.pipeline.transport.shapes import Default, Trimmed, fields, record_in
from workbench.t3.pipeline.v1.events import PAYLOADS

ACTIVITY, MESSAGE, ITEM = b"thread.activity-appended", b"thread.message-sent", b"turn-item.updated"

Topic = tuple[bytes, Any, Any]  # the event's type, its activity's or item's kind, and the tool's
_DELTA: Topic = MESSAGE, "delta", None
# What a finding's events may be replayed under, to show a saving.
FixName = Literal[
    "scoped summaries",
    "text in the log",
    "one pass",
    "buffering",
    "slim updates",
    "compaction",
    "stripping",
    "packing",
]


def classify(type: bytes, is_v2: bool, payload: Any) -> tuple[Topic, Hashable]:
    """The second value is the same for events that update the same thing, and None for others."""
    topic: Topic = type, None, None
    try:
        if type == MESSAGE:
            found = (_DELTA if payload.get("streaming") else topic), payload.get("messageId")
        elif type == ACTIVITY:
            found = _activity(payload["activity"])
        elif is_v2:
            kind = payload.get("type") if type == ITEM else None
            found = (type, kind, None), (type, payload.get("id"))
        else:
            return topic, None
        hash(found)
    except (KeyError, TypeError, AttributeError):
        return topic, None  # a fork's own shape
    return found


def _activity(activity: Any) -> tuple[Topic, Hashable]:
    kind, body = activity["kind"], activity.get("payload")
    if type(body) is not dict:
        return (ACTIVITY, kind, None), None
    tool, turn = body.get("itemType"), activity.get("turnId")
    if kind in ("tool.updated", "tool.completed"):
        data = body["data"] if type(body.get("data")) is dict else {}
        item = data["item"] if type(data.get("item")) is dict else {}
        call = data.get("toolCallId") or body.get("toolCallId") or item.get("id")
        return (ACTIVITY, kind, tool), (turn, call or (tool, str(body.get("detail"))[:200]))
    about = kind == "context-window.updated" or body.get("taskId")
    # An id that is made of the task's is that of a row, which each such activity overwrites.
    id = activity.get("id")
    is_the_tasks = isinstance(about, str) and isinstance(id, str) and about in id.split(":")
    if is_the_tasks or (not about and str(kind).endswith(".progress")):
        return (ACTIVITY, kind, tool), (kind, id)
    return (ACTIVITY, kind, tool), (turn, kind, about) if about else None


def described(topic: Topic, names: Names) -> dict[str, str]:
    type, *kinds = topic
    kind = " ".join(each if each == "delta" else names.word(each) for each in kinds if each)
    return {"type": names.word(type.decode(errors="replace")), "kind": kind}


# What T3 requires of a payload. Valid JSON without a key, or with a wrong value, stops a replay.
#
# Our pipeline reads an absent key as null. T3 does so only where its schema gives a default.

_MOST_SEQUENCES, _MOST_FORMS = 10, 100
_HAVE_DEFAULTS = {"implementedAt", "implementationThreadId", "autoSettleDisabledAt", "payload"}
_STAND_INS = {int: "0", bool: "json('false')", list: "json('[]')"}
_IN_PLACE_OF = {"threadId": "stream_id", "reason": "'user'"}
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


class Fault(NamedTuple):
    path: str
    is_absent: bool  # or else its value is refused


@dataclass(frozen=True)
class Required:
    keys: frozenset[str]
    inside: tuple[tuple[str, "Required"], ...] = ()  # objects, or lists of them
    checks: dict[str, Check] = field(default_factory=dict)
    listed: tuple[tuple[str, tuple[str, ...]], ...] = ()  # keys that take only certain words
    _sound: set[tuple[object, ...]] = field(default_factory=set)  # keys, and their values' types

    def faults_in(self, value: dict[str, Any]) -> list[Fault]:
        """This runs for every event, so an object like an earlier sound one gets only a glance."""
        values, faults = value.values(), []
        form = (*value, *map(type, values)) if self.checks else (*value,)
        is_usual = form in self._sound and "" not in values
        for key, words in self.listed:
            is_usual = is_usual and value.get(key, words[0]) in words
        if not is_usual:
            faults = [Fault(key, True) for key in sorted(self.keys - value.keys())]
            checked = ((key, check) for key, check in self.checks.items() if key in value)
            faults += [Fault(key, False) for key, check in checked if check.refuses(value[key])]
            if not faults and len(self._sound) < _MOST_FORMS and len(value) < _MOST_FORMS:
                self._sound.add(form)
        for key, required in self.inside:
            member = value.get(key)
            step, members = (f"{key}[]", member) if type(member) is list else (key, (member,))
            for each in members:
                if type(each) is dict and (found := required.faults_in(each)):
                    faults += [Fault(f"{step}.{path}", is_absent) for path, is_absent in found]
                    break
        return faults

    def check_at(self, path: str) -> Check | None:
        key, _, rest = path.partition(".")
        inner = dict(self.inside).get(key.removesuffix("[]"))
        return inner.check_at(rest) if rest and inner else self.checks.get(path)


@dataclass
class FaultyEvents:
    events: int = 0
    sequences: list[int] = field(default_factory=list)  # the first few
    last: int = 0
    threads: Counter[bytes] = field(default_factory=Counter)


class Faults(dict[tuple[bytes, bool], dict[Fault, FaultyEvents]]):
    """By event type and whether it is v2's."""

    def add(
        self, type: tuple[bytes, bool], faults: list[Fault], sequence: int, thread: bytes
    ) -> None:
        for fault in faults:
            found = self.setdefault(type, {}).setdefault(fault, FaultyEvents())
            found.events += 1
            found.sequences += [sequence] if found.events <= _MOST_SEQUENCES else []
            found.last = sequence
            found.threads[thread] += 1


@cache
def required_of(type: bytes, *, is_v2: bool) -> Required | None:
    name = type.decode(errors="replace")
    if not is_v2:
        return _of_shape(PAYLOADS[name]) if name in PAYLOADS else None
    if (entity := CARRIES.get(name)) is None:
        return None
    also = _ALSO_IN_V2.get(entity.name.removeprefix(PREFIX), "")
    return Required(frozenset((*entity.required, *also.split())))


def _of_shape(shape: Any) -> Required:
    hints = fields(shape)
    records = ((key, record_in(hint)) for key, hint in hints.items())
    inside = ((key, _of_shape(record)) for key, record in records if is_typeddict(record))
    keys = frozenset(key for key, hint in hints.items() if is_required(key, hint))
    checks = {key: check for key, hint in hints.items() if (check := _check(shape, key, hint))}
    listed = tuple((key, check.words) for key, check in checks.items() if check.words)
    return Required(keys, tuple(each for each in inside if each[1].keys), checks, listed)


def _check(shape: Any, key: str, hint: Any) -> Check | None:
    may_lack = () if is_required(key, hint) else ABSENT
    named = (WORDS_IN_PAYLOADS.get(name) for name in (f"{shape.__name__}.{key}", key))
    if check := next(filter(None, named), None):
        return check._replace(kinds=check.kinds + may_lack)
    layers = [hint]
    while get_origin(layers[-1]) not in (None, list, dict):
        layers.append(get_args(layers[-1])[0])
    kind = dict if is_typeddict(layers[-1]) else get_origin(layers[-1]) or layers[-1]
    if kind not in KINDS:
        return None
    may_be_null = any(NoneType in get_args(each) for each in layers)
    stand_in = "NULL" if may_be_null else _STAND_INS.get(kind)
    if get_origin(hint) is NotRequired:
        stand_in = ""
    elif key == "modelSelection":
        stand_in = ANY_MODEL
    elif kind is str and not may_be_null:
        stand_in = "occurred_at" if key.endswith("At") else _IN_PLACE_OF.get(key, "'unknown'")
        stand_in = (
            "event_id" if stand_in == "'unknown'" and key.endswith(("id", "Id")) else stand_in
        )
    kinds = KINDS[kind] + (NULL if may_be_null else ()) + may_lack
    return Check(kinds, stand_in, may_be_blank=Trimmed not in layers)


def is_required(key: str, hint: Any) -> bool:
    has_default = key in _HAVE_DEFAULTS or any(isinstance(a, Default) for a in get_args(hint))
    return get_origin(hint) is not NotRequired and not has_default


# Amplification: how many events, and bytes, it took to store one message, call or record.

_MOST_OPEN = 100_000
_LEAST_UPDATES, _LEAST_AMPLIFICATION = 8, 4


@dataclass(slots=True)
class Series:
    topic: Topic
    thread: bytes
    first: int
    last: int = 0
    events: int = 0
    stored_bytes: int = 0
    content_bytes: int = 0  # a message's text, or else the largest update
    rewritten_bytes: int = 0  # calculated, not measured: the text so far, summed over its deltas


@dataclass
class Family:
    """The series of one topic, added up."""

    series: int = 0
    events: int = 0
    stored_bytes: int = 0
    content_bytes: int = 0
    rewritten_bytes: int = 0
    members: dict[str, Series] = field(default_factory=dict)  # the worst by each measure

    def add(self, series: Series) -> None:
        self.series += 1
        self.content_bytes += series.content_bytes
        for measure in ("events", "stored_bytes", "rewritten_bytes"):
            value = getattr(series, measure)
            setattr(self, measure, getattr(self, measure) + value)
            if value > getattr(self.members.get(measure), measure, -1):
                self.members[measure] = series


class Amplification:
    def __init__(self) -> None:
        self.streamed = Family()  # v1 messages, which deltas add to
        self.superseded: defaultdict[Topic, Family] = defaultdict(Family)  # each update is whole
        self._open: dict[Hashable, Series] = {}

    def add(
        self, topic: Topic, thread: bytes, key: Hashable, sequence: int, size: int, text: object
    ) -> None:
        key, ends = (thread, key), topic[1] == "tool.completed"
        if (series := self._open.get(key)) is None:
            if ends:
                return
            if len(self._open) >= _MOST_OPEN:
                self.close(before=sorted(s.last for s in self._open.values())[_MOST_OPEN // 2])
            series = self._open[key] = Series(topic, thread, sequence)
        series.last = sequence
        series.events += 1
        series.stored_bytes += size
        if series.topic[1] != "delta":
            series.content_bytes = max(series.content_bytes, size)
        elif topic[1] == "delta" and type(text) is str:
            series.content_bytes += len(text)
            series.rewritten_bytes += series.content_bytes
        else:
            ends = True
        if ends:
            self._retire(self._open.pop(key))

    def close(self, before: float = float("inf")) -> None:
        for key in [key for key, series in self._open.items() if series.last < before]:
            self._retire(self._open.pop(key))

    def _retire(self, series: Series) -> None:
        if series.topic[1] == "delta":
            self.streamed.add(series)
        elif (
            series.events >= _LEAST_UPDATES
            and series.stored_bytes >= _LEAST_AMPLIFICATION * series.content_bytes
        ):
            self.superseded[series.topic].add(series)
