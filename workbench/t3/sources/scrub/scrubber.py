"""Replaces everything in an event that the allow-list does not name."""

import re
from dataclasses import replace
from typing import Any

from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport import jstext
from workbench.t3.pipeline.v1.requests import STALE_MARKERS
from workbench.t3.sources.scrub import filler
from workbench.t3.sources.scrub.allowed import COUNTERS, FREE_FORM, METADATA, Tree, payload_tree
from workbench.t3.workloads.vocabulary import EVENT_TYPES, VALUES

_ID_FIELD = re.compile(r"id|\w+Ids?|driver|providerName")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{3})?(Z|[+-]\d\d:\d\d)", re.ASCII)
# What rules look for in a string: who sent a command, whether a message was imported, and so on.
_KEPT_PREFIX = re.compile(r"(provider:|server:|import:|thread\.|project\.)?")
_STALE = re.compile(f"({'|'.join(STALE_MARKERS)})", re.IGNORECASE | re.ASCII)
_COMPLETED = re.compile(r"( completed?)\Z")
_KEPT_PHRASES = {"detail": _STALE, "summary": _COMPLETED, "title": _COMPLETED}


class Scrubber:
    def __init__(self, secret: bytes) -> None:
        self._filler, self._salt = filler.Filler(secret), ""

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
            metadata=self._value(event.metadata, METADATA, "", free=False),
            type=event.type if event.type in EVENT_TYPES else self.id(event.type),
            payload=self._value(event.payload, payload_tree(event), "", free=False),
        )

    def id(self, original: str) -> str:
        """T3 trims ids, so one with spaces around it is the same id."""
        core = jstext.trim(original)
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
                    free=free or field in FREE_FORM,
                )
                for key, child in value.items()
            }
        if isinstance(value, list):
            return [self._value(item, tree, field, free=free) for item in value]
        if isinstance(value, str):
            return self._string(value, field, free=free)
        if value is None or isinstance(value, bool) or (COUNTERS.fullmatch(field) and not free):
            return value
        return 1 if field == "exitCode" and value else filler.number(value)

    def _string(self, text: str, field: str, *, free: bool = False) -> str:
        if text in VALUES.get(field, ()):
            return text
        if field in VALUES or _ID_FIELD.fullmatch(field):
            return self.id(text)
        if field.endswith(("At", "Until")) and _TIMESTAMP.fullmatch(text):
            return text
        if not jstext.trim(text):
            return filler.blank(text)
        parts = _KEPT_PHRASES[field].split(text) if field in _KEPT_PHRASES else [text]
        salt = self._salt if field == "text" and not free else ""
        return "".join(
            part.lower() if n % 2 else self._filler.text(part, salt) for n, part in enumerate(parts)
        )
