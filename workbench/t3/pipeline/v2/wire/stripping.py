"""An item without its bodies. What a client needs from them becomes a flag or an id."""

import re

from workbench.t3.pipeline.transport import jstext
from workbench.t3.pipeline.transport.jsontext import Json, encode, stringify
from workbench.t3.pipeline.v2.wire.tool_results import compact_result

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
            result = compact_result(item.get("output"))
            given = {"input": _summary(item["input"])} if "input" in item else {}
            return _without(item, "output") | given | ({"output": result} if result else {})
        case "subagent":
            return item | {f: _cut(item[f]) for f in ("prompt", "progress", "result") if f in item}
    return item


def indicates_failure(item: Json) -> bool:
    if item.get("outputIndicatesFailure") is True or item.get("exitCode") not in (None, 0):
        return True
    output = item.get("output")
    text = jstext.prefix(output, _SCANNED_UNITS).lower() if isinstance(output, str) else ""
    phrased = any(all(phrase in text for phrase in phrases) for phrases in _FAILURES)
    return phrased or bool(_EXIT_CODE.search(text))


def _without(item: Json, *fields: str) -> Json:
    return {field: value for field, value in item.items() if field not in fields}


def _summary(given: object) -> object:
    if len(encode(given)) <= _LARGEST_INPUT_BYTES:
        return given
    text = jstext.trim(given if isinstance(given, str) else stringify(given))
    line = jstext.trim(jstext.WHITESPACE_RUN.sub(" ", text.partition("\n")[0]))
    if jstext.length(line) > _SUMMARY_UNITS:
        line = jstext.prefix(line, _SUMMARY_UNITS - 1) + "…"
    return {"summary": line, "truncated": True}


def _cut(text: object) -> object:
    if not isinstance(text, str) or len(text) * 4 <= _LONGEST_TEXT_BYTES:
        return text
    raw = jstext.well_formed(text).encode()
    if len(raw) <= _LONGEST_TEXT_BYTES:
        return text
    return raw[:_LONGEST_TEXT_BYTES].decode(errors="ignore") + _TRUNCATED
