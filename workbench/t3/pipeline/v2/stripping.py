"""An item without its bodies. What a client needs from them becomes a flag or an id."""

import re
from typing import Any

from workbench.t3.pipeline.transport.javascript import (
    WHITESPACE_RUN,
    Json,
    encode,
    parse,
    stringify,
    trim,
    utf16_length,
    utf16_prefix,
    well_formed,
)
from workbench.t3.pipeline.v1.slimming import nonblank

# A dynamic tool's result, cut to whether it failed and the ids of what it made.

_MOST_BYTES, _MOST_DEPTH, _MOST_NODES, _MOST_BLOCKS = 16_384, 4, 128, 32
_LONGEST_ID, _MOST_THREADS, _LARGEST_RESULT = 256, 100, 8192
_IDS = ("threadId", "messageId", "taskId", "scheduledTaskId")


class _TooMuch(Exception):
    pass


class _Unwrapping:
    def __init__(self) -> None:
        self.failed = False
        self._bytes = self._nodes = 0

    def data(self, value: Any, depth: int = 0) -> Json | None:
        self._nodes += 1
        if depth > _MOST_DEPTH or self._nodes > _MOST_NODES:
            raise _TooMuch
        if isinstance(value, str):
            return self._parsed(value, depth)
        if isinstance(value, list):
            if len(value) > _MOST_BLOCKS:
                raise _TooMuch
            texts = (block.get("text") for block in value if isinstance(block, dict))
            found = [self.data(text, depth + 1) for text in texts]  # a later block may still fail
            return next((each for each in found if each is not None), None)
        if not isinstance(value, dict):
            return None
        flagged = value.get("isError") is True or value.get("is_error") is True
        tagged = value.get("_tag") == "OrchestratorMcpFailure"
        self.failed |= flagged or tagged or value.get("error") is not None
        inner = next(
            (value[k] for k in ("structuredContent", "content") if value.get(k) is not None), None
        )
        return value if inner is None else self.data(inner, depth + 1)

    def _parsed(self, text: str, depth: int) -> Json | None:
        self._bytes += len(text[: _MOST_BYTES + 1].encode(errors="surrogatepass"))
        if self._bytes > _MOST_BYTES:
            raise _TooMuch
        try:
            return self.data(parse(text), depth + 1)
        except ValueError:
            return None


def _compact_result(output: object) -> Json:
    unwrapping = _Unwrapping()
    try:
        data = unwrapping.data(output) or {}
    except _TooMuch:
        data = {}
    result: Json = ({"isError": True} if unwrapping.failed else {}) | _identified(data, *_IDS)
    if thread := _ids(data.get("thread"), "threadId"):
        result["thread"] = thread
    listed = data.get("threads")
    if isinstance(listed, list):
        result["threads"] = [_identified(each, "threadId") for each in listed[: _MOST_THREADS + 1]]
    threads = result.get("threads", [])
    # A partial list would make a client count too few, which is worse than not counting.
    if len(threads) > _MOST_THREADS or not all(threads) or len(encode(result)) > _LARGEST_RESULT:
        return {
            k: value for k, value in result.items() if k not in ("threads", "threadId", "status")
        }
    return result


def _identified(data: object, *fields: str) -> Json:
    rolled_back = isinstance(data, dict) and data.get("status") == "rolled_back"
    return _ids(data, *fields) | ({"status": "rolled_back"} if rolled_back else {})


def _ids(data: object, *fields: str) -> Json:
    values = {field: data.get(field) for field in fields} if isinstance(data, dict) else {}
    return {
        field: value
        for field, value in values.items()
        if nonblank(value) and utf16_length(str(value)) <= _LONGEST_ID
    }


_SCANNED_UNITS, _LONGEST_TEXT_BYTES = 32_768, 32_768
_LARGEST_INPUT_BYTES, _SUMMARY_UNITS = 16_384, 160
_TRUNCATED = "\n… output truncated for transport"
# Each entry is phrases that must all appear.
_FAILURES = (
    *(("file not found",), ("no files found",), ("enoent",), ("no such file",)),
    *(("commandnotfoundexception",), ("command not found",)),
    ("is not recognized as the name of a cmdlet",),
    ("a parameter cannot be found that matches parameter name",),
    ("cannot find path", "because it does not exist"),
    ("is not recognized", "the term '"),
)
_EXIT_CODE = re.compile(r"exit code[:\s]+[1-9]")


def strip_item(item: Json) -> Json:
    match item["type"]:
        case "command_execution":
            failed = {"outputIndicatesFailure": True} if indicates_failure(item) else {}
            return _without(item, "output") | failed
        case "file_change":
            return _without(item, "diffStr", "oldStr", "newStr")
        case "dynamic_tool":
            result = _compact_result(item.get("output"))
            given = {"input": _summary(item["input"])} if "input" in item else {}
            return _without(item, "output") | given | ({"output": result} if result else {})
        case "subagent":
            return item | {f: _cut(item[f]) for f in ("prompt", "progress", "result") if f in item}
    return item


def indicates_failure(item: Json) -> bool:
    if item.get("outputIndicatesFailure") is True or item.get("exitCode") not in (None, 0):
        return True
    output = item.get("output")
    text = utf16_prefix(output, _SCANNED_UNITS).lower() if isinstance(output, str) else ""
    phrased = any(all(phrase in text for phrase in phrases) for phrases in _FAILURES)
    return phrased or bool(_EXIT_CODE.search(text))


def _without(item: Json, *fields: str) -> Json:
    return {field: value for field, value in item.items() if field not in fields}


def _summary(given: object) -> object:
    if len(encode(given)) <= _LARGEST_INPUT_BYTES:
        return given
    text = trim(given if isinstance(given, str) else stringify(given))
    line = trim(WHITESPACE_RUN.sub(" ", text.partition("\n")[0]))
    if utf16_length(line) > _SUMMARY_UNITS:
        line = utf16_prefix(line, _SUMMARY_UNITS - 1) + "…"
    return {"summary": line, "truncated": True}


def _cut(text: object) -> object:
    if not isinstance(text, str) or len(text) * 4 <= _LONGEST_TEXT_BYTES:
        return text
    raw = well_formed(text).encode()
    if len(raw) <= _LONGEST_TEXT_BYTES:
        return text
    return raw[:_LONGEST_TEXT_BYTES].decode(errors="ignore") + _TRUNCATED
