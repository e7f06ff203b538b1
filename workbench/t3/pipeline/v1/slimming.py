"""Cutting a thread's activities down to what a client draws."""

import math
import re
from collections.abc import Hashable
from typing import Any, TypeGuard

from workbench.t3.pipeline.transport.javascript import (
    WHITESPACE,
    WHITESPACE_RUN,
    Json,
    trim,
    utf16_length,
    utf16_prefix,
)
from workbench.t3.pipeline.v1.events import Activity

# Cut a tool activity's `data` down to what a client draws: commands, paths and short previews.

MCP_ITEM_KEYS = (
    *("type", "id", "tool", "server", "status", "arguments"),
    *("appContext", "error", "durationMs"),
)
PATH_KEYS = ("path", "filePath", "relativePath", "filename", "newPath", "oldPath")
NESTING_KEYS = (
    *("item", "result", "input", "data", "changes", "files"),
    *("edits", "patch", "patches", "operations"),
)
_MAX_FILES, _MAX_FILE_DEPTH, _MAX_PREVIEW_UNITS = 12, 4, 84
_LINE = re.compile("[^\n]+")


def slim_payload(payload: Any) -> Any:
    if not (isinstance(payload, dict) and isinstance(payload.get("data"), dict)):
        return payload
    slim = _mcp_data if payload.get("itemType") == "mcp_tool_call" else _tool_data
    return payload | {"data": slim(payload["data"])}


def nonblank(value: object) -> str | None:
    return (trim(value) or None) if isinstance(value, str) else None


def _is_finite_number(value: object) -> TypeGuard[float]:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _mcp_data(data: Json) -> Json:
    item = data.get("item")
    if isinstance(item, dict):
        slim = {"item": _copy(item, *MCP_ITEM_KEYS) | _unless_empty(result=_result(item))}
        slim |= _copy(data, "toolName", "input")
    else:
        slim = _copy(data, "toolName", "input") | _unless_empty(result=_result(data))
    return slim | _copy(data, "toolCallId", "kind") | _unless_empty(files=_files(data))


def _tool_data(data: Json) -> Json:
    item = _copy(data.get("item"), "command", "input", "result")
    commands = _copy(item, "command") | _unless_empty(
        input=_copy(item.get("input"), "command"), result=_copy(item.get("result"), "command")
    )
    return (
        _unless_empty(item=commands)
        | _copy(data, "command")
        | _unless_empty(files=_files(data))
        | _copy(data, "toolCallId", "kind")
        | _unless_empty(rawOutput=_raw_output(data.get("rawOutput")))
    )


def _result(holder: Json) -> Json:
    result = holder.get("result")
    if isinstance(result, dict):
        result = result.get("content")
        if isinstance(result, list):
            texts = (block.get("text") for block in result if isinstance(block, dict))
            result = "\n".join(text for text in texts if isinstance(text, str))
    return _preview(result) if isinstance(result, str) else {}


def _raw_output(output: object) -> Json:
    if not isinstance(output, dict):
        return {}
    if _is_finite_number(output.get("totalFiles")):
        truncated = output.get("truncated") is True
        return _copy(output, "totalFiles") | _unless_empty(truncated=truncated)
    return _preview(nonblank(output.get("content")) or nonblank(output.get("stdout")) or "")


def _preview(text: str) -> Json:
    fences = 0
    for match in _LINE.finditer(text):
        line = trim(WHITESPACE_RUN.sub(" ", match[0]))
        if line == "```":
            fences += 1
        elif utf16_length(line) > _MAX_PREVIEW_UNITS:
            return {"content": trim(utf16_prefix(line, _MAX_PREVIEW_UNITS - 1)) + "…"}
        elif line:
            return {"content": line}
    return {"content": f"{fences} lines"} if fences > 1 else {}


def _files(data: Json) -> list[Json]:
    paths: dict[str, None] = {}

    def visit(value: object, depth: int) -> None:
        # The cap is tested between objects, so the last one may overshoot it.
        if depth > _MAX_FILE_DEPTH or len(paths) >= _MAX_FILES:
            return
        if isinstance(value, dict):
            paths.update({path: None for key in PATH_KEYS if (path := nonblank(value.get(key)))})
            value = [value[key] for key in NESTING_KEYS if key in value]
        if isinstance(value, list):
            for child in value:
                visit(child, depth + 1)

    visit(data, 0)
    return [{"path": path} for path in paths]


def _copy(source: object, *keys: str) -> Json:
    return {key: source[key] for key in keys if key in source} if isinstance(source, dict) else {}


def _unless_empty(**fields: object) -> Json:
    return {key: value for key, value in fields.items() if value}


# Drop the activities that a later one in the same turn makes pointless.

_COMPLETED_SUFFIX = re.compile(rf"(?<=[{WHITESPACE}])completed?\Z", re.IGNORECASE | re.ASCII)


def drop_superseded(activities: list[Activity]) -> list[Activity]:
    kept: list[Activity] = []
    turns_with_usage: set[str | None] = set()
    completed_calls: set[Hashable] = set()
    for activity in reversed(activities):
        kind, turn_id = activity["kind"], activity["turnId"]
        if kind == "context-window.updated" and _reports_usage(activity["payload"]):
            if turn_id in turns_with_usage:
                continue
            turns_with_usage.add(turn_id)
        elif kind == "tool.completed" and (call := _identity(activity)):
            completed_calls.add((turn_id, call))
        elif kind == "tool.updated" and (turn_id, _identity(activity)) in completed_calls:
            continue
        kept.append(activity)
    return kept[::-1]


def _reports_usage(payload: object) -> bool:
    used = payload.get("usedTokens") if isinstance(payload, dict) else None
    return _is_finite_number(used) and used >= 0


def _identity(activity: Activity) -> Hashable:
    """What tells one tool call from another: its id, or failing that how it is described."""
    payload = activity["payload"]
    if not isinstance(payload, dict):
        return None
    data = payload.get("data")
    if isinstance(data, dict) and (call_id := nonblank(data.get("toolCallId"))):
        return call_id
    title = payload.get("title")
    label = title if isinstance(title, str) else activity["summary"]
    description = (
        nonblank(payload.get("itemType")),
        nonblank(_COMPLETED_SUFFIX.sub("", label.rstrip(WHITESPACE))),
        nonblank(payload.get("detail")),
    )
    return description if any(description) else None
