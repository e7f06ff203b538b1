"""A log with the same events, structure and sizes as another, and none of its content."""

import gzip
import random
import re
import string
from collections import Counter, defaultdict
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from hashlib import blake2b, shake_256
from itertools import chain
from pathlib import Path
from typing import Any

from workbench.base.errors import InputError
from workbench.base.files import new_file
from workbench.t3.files.reader import Source
from workbench.t3.files.vocabulary import EVENT_TYPES, VALUES
from workbench.t3.pipeline.generations import to_json
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport import shapes
from workbench.t3.pipeline.transport.javascript import encode, stringify, trim
from workbench.t3.pipeline.v1.events import PAYLOADS
from workbench.t3.pipeline.v1.requests import STALE_MARKERS
from workbench.t3.pipeline.v2 import events as v2
from workbench.t3.pipeline.v2.tables import ENTITIES
from workbench.t3.pipeline.v2.timeline import fork_source
from workbench.t3.workloads.text import Text

# The allow-list: which keys a scrubbed event keeps, by their position in it.
#
# A tree maps each key that is kept to the tree for its value. A list shares its items' tree.

Tree = dict[str, Any]

# Fields whose numbers order or count T3's own records. They are kept outside free-form payloads.
_COUNTERS = re.compile(r"sequence|(checkpointT|t)urnCount|(\w+O|o)rdinal\w*")
_FREE_FORM = frozenset({"payload", "input", "output", "answers", "options"})


def _tree(outline: str) -> Tree:
    """From words, each of which may be followed by its own outline in braces."""
    levels: list[Tree] = [{}]
    for word in re.findall(r"\w+|[{}]", outline):
        if word == "{":
            levels.append(next(reversed(levels[-1].values())))
        elif word == "}":
            levels.pop()
        else:
            levels[-1][word] = {}
    return levels[0]


def _declared(shape: Any) -> Tree:
    hints = shapes.fields(shape) if shape else {}
    return {key: _declared(shapes.record_in(hint)) for key, hint in hints.items()}


# What the projections and the wire read in an activity's payload, and where tools put their output.
_ACTIVITY = _tree("""
    requestId responseMode decision detail title itemType status usedTokens taskId data {
        toolCallId toolName kind command input { command path filePath }
        result { command content { text } } rawOutput { content stdout totalFiles truncated }
        item {
            id type tool server status arguments error durationMs command aggregatedOutput
            changes { path diff } result { content { text } }
        }
    }
""")
_V1 = {type: _declared(shape) for type, shape in PAYLOADS.items()}
_V1["thread.activity-appended"]["activity"]["payload"] = _ACTIVITY
_V2 = {field: Tree() for entity in ENTITIES for field in entity.fields} | _tree("""
    createdBy creationSource branch worktreePath historyOrigin settledOverride settledAt pinnedAt
    snoozedAt snoozedUntil lastError text attachments inputIntent input { persistent } output
    exitCode fileName diffStr oldStr newStr toolName prompt progress result markdown summaryText
    subagentId planId requestId checkpointId contextHandoffId detachedAt completionDelivery
    delegatedCompletion { delivery } modelSelection { instanceId model }
    lineage { parentThreadId relationshipToParent rootThreadId } forkedFrom { type threadId runId }
    nativeItemRef { nativeId } pendingBackgroundTasks { taskId description taskType }
    files { path kind additions deletions } restartCancelledBackgroundWork
    host repository number pullRequests { host repository number }
""")
_UNKNOWN = _tree("threadId projectId")
_METADATA = _tree(f"""
    requestId providerTurnId providerItemId adapterKey ingestedAt {" ".join(v2.OPTIONAL_FIELDS)}
""")


def _payload_tree(event: Event) -> Tree:
    if event.is_v2:
        return _V2 if event.type in v2.TYPES else _UNKNOWN
    return _V1.get(event.type, _UNKNOWN)


# Stand-ins for ids, texts and numbers, of the same size in JSON.

_BLOCK, _CORPUS = 256, 2**20
_SHORTEST_HASH = 16  # a shorter one could give two ids the same stand-in
_TWO_BYTE_ESCAPES = b'"\\\b\f\n\r\t'
_SIX_BYTE_ESCAPES = bytes(set(range(32)) - set(_TWO_BYTE_ESCAPES))
# JavaScript prints no whole number with more than 21 digits.
_LONG_NUMBERS = {
    len(stringify(n)): n for n in (s * 10.0**e / 7 for s in (1, -1) for e in range(-110, 0))
}


class Filler:
    """Equal values get equal stand-ins. Without the secret, a guess cannot be checked."""

    def __init__(self, secret: bytes) -> None:
        self._secret = blake2b(secret, digest_size=32).digest()
        self._short_names: dict[str, str] = {}
        self._taken: Counter[int] = Counter()

    def name(self, original: str) -> str:
        """For an id or a key: different ones stay different."""
        quoted = encode(original)
        size = len(quoted) - 2
        if size >= _SHORTEST_HASH:
            return shake_256(self._secret + quoted).hexdigest(size // 2 + 1)[:size]
        if original not in self._short_names:
            number, letters = self._taken[size], ""
            self._taken[size] += 1
            for _ in range(size):
                number, digit = divmod(number, 26)
                letters += string.ascii_uppercase[digit]
            self._short_names[original] = letters + str(number or "")
        return self._short_names[original]

    def text(self, original: str, salt: str = "") -> str:
        """Prose with as many escapes. A text that extends another still does, block by block."""
        raw = original.encode(errors="backslashreplace")
        so_far, blocks = blake2b(salt.encode(), key=self._secret, digest_size=8), []
        for start in range(0, len(raw), _BLOCK):
            so_far.update(block := raw[start : start + _BLOCK])
            offset = int.from_bytes(so_far.digest()) % _CORPUS
            filled = bytearray(_corpus()[offset : offset + len(block)])
            escapes = b"\n" * _count(block, _TWO_BYTE_ESCAPES)
            if escapes := escapes + b"\x01" * _count(block, _SIX_BYTE_ESCAPES):
                step = len(block) // len(escapes)
                filled[step // 2 : step * len(escapes) : step] = escapes
            blocks.append(filled)
        prose = bytearray().join(blocks)
        for end in (0, -1) if prose else ():  # so that trimming finds nothing to remove
            prose[end] = {ord(" "): ord("."), ord("\n"): ord('"')}.get(prose[end], prose[end])
        return prose.decode()


def blank(original: str) -> str:
    breaks = sum(map(original.count, "\n\r\t"))
    return "\n" * breaks + " " * (len(encode(original)) - len('""') - 2 * breaks)


def filler_number(original: float) -> float:
    digits = len(stringify(original))
    return _LONG_NUMBERS.get(digits) or (int("1".ljust(digits, "0")) if digits > 1 else 0)


def _count(block: bytes, wanted: bytes) -> int:
    return len(block) - len(block.translate(None, wanted))


@cache
def _corpus() -> bytes:
    return Text(random.Random("scrub")).prose(_CORPUS + _BLOCK).replace("\n", " ").encode()


_ID_FIELD = re.compile(r"id|\w+Ids?|driver|providerName")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{3})?(Z|[+-]\d\d:\d\d)", re.ASCII)
# What rules look for in a string: who sent a command, whether a message was imported, and so on.
_KEPT_PREFIX = re.compile(r"(provider:|server:|import:|thread\.|project\.)?")
_STALE = re.compile(f"({'|'.join(STALE_MARKERS)})", re.IGNORECASE | re.ASCII)
_COMPLETED = re.compile(r"( completed?)\Z")
_KEPT_PHRASES = {"detail": _STALE, "summary": _COMPLETED, "title": _COMPLETED}


class Scrubber:
    def __init__(self, secret: bytes) -> None:
        self._filler, self._salt = Filler(secret), ""

    def event(self, event: Event) -> Event:
        # Were each token to keep one stand-in, their frequencies would give the words away.
        self._salt = "" if event.is_v2 else str(event.sequence)
        return replace(
            event,
            event_id=self.id(event.event_id),
            aggregate_kind=self._string(event.aggregate_kind, "aggregateKind"),
            aggregate_id=self.id(event.aggregate_id),
            occurred_at=self._string(event.occurred_at, "occurredAt"),
            command_id=event.command_id and self.id(event.command_id),
            causation_event_id=event.causation_event_id and self.id(event.causation_event_id),
            correlation_id=event.correlation_id and self.id(event.correlation_id),
            metadata=self._value(event.metadata, _METADATA, "", free=False),
            type=event.type if event.type in EVENT_TYPES else self.id(event.type),
            payload=self._value(event.payload, _payload_tree(event), "", free=False),
        )

    def id(self, original: str) -> str:
        """T3 trims ids, so one with spaces around it is the same id."""
        core = trim(original)
        _, prefix, rest = _KEPT_PREFIX.split(core, maxsplit=1)
        return (prefix or "") + self._filler.name(rest) + " " * (len(original) - len(core))

    def _value(self, value: Any, tree: Tree, field: str, *, free: bool) -> Any:
        """`field` is the key that the value is under, or empty if that key was not kept."""
        if isinstance(value, dict):
            return {
                key if key in tree else self._filler.name(key): self._value(
                    child,
                    tree.get(key, {}),
                    key if key in tree else "",
                    free=free or field in _FREE_FORM,
                )
                for key, child in value.items()
            }
        if isinstance(value, list):
            return [self._value(item, tree, field, free=free) for item in value]
        if isinstance(value, str):
            return self._string(value, field, free=free)
        if value is None or isinstance(value, bool) or (_COUNTERS.fullmatch(field) and not free):
            return value
        return 1 if field == "exitCode" and value else filler_number(value)

    def _string(self, text: str, field: str, *, free: bool = False) -> str:
        if text in VALUES.get(field, ()):
            return text
        if field in VALUES or _ID_FIELD.fullmatch(field):
            return self.id(text)
        if field.endswith(("At", "Until")) and _TIMESTAMP.fullmatch(text):
            return text
        if not trim(text):
            return blank(text)
        parts = _KEPT_PHRASES[field].split(text) if field in _KEPT_PHRASES else [text]
        salt = self._salt if field == "text" and not free else ""
        return "".join(
            part.lower() if n % 2 else self._filler.text(part, salt) for n, part in enumerate(parts)
        )


def scrub(source: Source, target: Path, thread: str | None = None) -> tuple[int, str | None]:
    """Returns how many events were written, and the thread's new id."""
    with (
        new_file(target) as draft,
        draft.open("wb") as raw,
        gzip.GzipFile("", "wb", 6, raw, 0) if target.suffix == ".gz" else nullcontext(raw) as file,
    ):
        wanted = None if thread is None else _with_what_it_needs(source, thread)
        events, written = source.events(), 0
        first = next(events)
        # Its random ids make the secret, so a source always scrubs to the same bytes.
        scrubber = Scrubber(encode(to_json(first)))
        for event in chain([first], events):
            if wanted is None or event.aggregate_id in wanted:
                file.write(encode(to_json(scrubber.event(event))) + b"\n")
                written += 1
        _say_what_is_missing(source, wanted)
    return written, thread and scrubber.id(thread)


def _say_what_is_missing(source: Source, wanted: set[str] | None) -> None:
    if gaps := source.gaps if wanted is None else source.gaps.among(wanted):
        source.notes.append(
            f"The log is incomplete: {gaps}. A scrubbed log holds only events, so that history "
            "is missing from it, and it will not show what those threads cost."
        )


def _with_what_it_needs(source: Source, thread: str) -> set[str]:
    """The thread, those that it was forked from, and their projects."""
    needs: defaultdict[str, set[str]] = defaultdict(set)
    for event in source.events():
        needed = needs[event.aggregate_id]
        if event.type == "thread.created":
            needed.add(event.payload["projectId"])
            if event.is_v2 and (ancestor := fork_source(event.payload)):
                needed.add(ancestor["threadId"])
    if thread not in needs:
        if thread in source.gaps.threads:
            raise InputError(f"{source.path}: every event of thread {thread!r} was pruned")
        raise InputError(f"{source.path}: thread {thread!r} is unknown")
    wanted = {thread}
    while more := set().union(*(needs[each] for each in wanted)) - wanted:
        wanted |= more
    return wanted
