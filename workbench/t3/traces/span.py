"""The little that is kept of one record. Its other attributes, events and errors go unread."""

from typing import Any, NamedTuple

from workbench.t3.traces.names import NOT_SQL, operation_name, statement_shape

STATEMENT, TRANSACTION, STARTUP = "sql.execute", "sql.transaction", "server.startup"
WEBSOCKET = "http.server (WebSocket)"
_THREAD_KEYS = ("orchestration.thread_id", "orchestration_v2.thread_id", "provider.thread_id")
_LONGEST_SQL, _LONGEST_TEXT = 4000, 200
_LAST_NS = 2**62


class Span(NamedTuple):
    id: int
    parent_id: int  # 0 if it names none
    start: int
    end: int
    has_failed: bool
    operation: str
    statement: str  # empty unless it is one
    thread: str  # empty unless it names one


def span_of(record: dict[str, Any]) -> Span | None:
    """None if the record lacks a name, an id or its times."""
    name, id, parent = record.get("name"), record.get("spanId"), record.get("parentSpanId")
    try:
        start, end = int(record["startTimeUnixNano"]), int(record["endTimeUnixNano"])
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    if not (isinstance(name, str) and isinstance(id, str) and 0 <= start <= end < _LAST_NS):
        return None
    trace, attributes = str(record.get("traceId")), _object(record, "attributes")
    has_failed = _object(record, "exit").get("_tag") == "Failure"
    return Span(
        hash((trace, id)),
        hash((trace, parent)) if parent and isinstance(parent, str) else 0,
        start,
        end,
        has_failed,
        WEBSOCKET if _is_socket(name, attributes) else operation_name(name[:_LONGEST_TEXT]),
        _statement(attributes, has_failed) if name == STATEMENT else "",
        _thread(attributes),
    )


def _object(record: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := record.get(key), dict) else {}


def _is_socket(name: str, attributes: dict[str, Any]) -> bool:
    return name.startswith("http.server") and (
        attributes.get("url.path") == "/ws" or attributes.get("http.response.status_code") == 101
    )


def _statement(attributes: dict[str, Any], has_failed: bool) -> str:
    text = attributes.get("db.query.text")
    if not isinstance(text, str):
        return NOT_SQL
    return statement_shape(text[:_LONGEST_SQL], has_failed=has_failed)


def _thread(attributes: dict[str, Any]) -> str:
    if not attributes:
        return ""
    id = next(filter(None, map(attributes.get, _THREAD_KEYS)), None)
    if attributes.get("orchestration.aggregate_kind", "thread") == "thread":
        id = attributes.get("orchestration.aggregate_id", id)
    return id[:_LONGEST_TEXT] if isinstance(id, str) else ""
