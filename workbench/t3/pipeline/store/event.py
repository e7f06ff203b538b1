"""A stored event: its envelope, and SQL that looks inside its payload."""

from dataclasses import dataclass, field
from typing import Any, Generic

from typing_extensions import TypeVar

from workbench.t3.pipeline.transport.javascript import Json

Payload = TypeVar("Payload", covariant=True, default=Any)


@dataclass(frozen=True, slots=True, kw_only=True)
class Event(Generic[Payload]):
    sequence: int = 0  # 0 until the log assigns one
    event_id: str
    aggregate_kind: str
    aggregate_id: str
    occurred_at: str
    command_id: str | None = None
    causation_event_id: str | None = None
    correlation_id: str | None = None
    # Payloads hold people's prompts and code, so they stay out of tracebacks and logs.
    metadata: Json = field(default_factory=dict, repr=False)
    type: str
    payload: Payload = field(repr=False)
    generation: int = 1  # the log's `application_event_version`

    @property
    def is_v2(self) -> bool:
        """Project events keep v1's shape in both generations."""
        return self.generation == 2 and self.aggregate_kind == "thread"


def payload_field(path: str, function: str = "json_extract") -> str:
    """SQL for a field of `payload_json`. NULL if that is broken, as someone's own may be."""
    return f"CASE WHEN json_valid(payload_json) THEN {function}(payload_json, '$.{path}') END"
