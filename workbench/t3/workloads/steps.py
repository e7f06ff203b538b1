"""What happens in a conversation, before any generation's events describe it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ThreadOpened:
    """The steps that follow belong to this thread."""

    thread_id: str
    title: str
    provider: str


@dataclass(frozen=True, slots=True)
class TurnStarted:
    prompt: str


@dataclass(frozen=True, slots=True)
class TextStreamed:
    delta: str


@dataclass(frozen=True, slots=True)
class MessageEnded:
    pass


@dataclass(frozen=True, slots=True)
class ToolCalled:
    kind: str  # command_execution, file_change or mcp_tool_call
    subject: str  # the command, the path or the query
    output: str


@dataclass(frozen=True, slots=True)
class UsageReported:
    tokens: int


@dataclass(frozen=True, slots=True)
class RequestOpened:
    kind: str  # approval or user-input
    detail: str


@dataclass(frozen=True, slots=True)
class RequestResolved:
    pass


@dataclass(frozen=True, slots=True)
class PlanProposed:
    markdown: str


@dataclass(frozen=True, slots=True)
class TurnEnded:
    changed_paths: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Reverted:
    turns_kept: int


@dataclass(frozen=True, slots=True)
class SubagentRan:
    thread_id: str
    prompt: str
    result: str


@dataclass(frozen=True, slots=True)
class Forked:
    """The conversation carries on in a fork. v1 has none, so there it stays in its thread."""

    thread_id: str


Step = (
    ThreadOpened
    | TurnStarted
    | TextStreamed
    | MessageEnded
    | ToolCalled
    | UsageReported
    | RequestOpened
    | RequestResolved
    | PlanProposed
    | TurnEnded
    | Reverted
    | SubagentRan
    | Forked
)
