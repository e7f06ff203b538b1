"""A dynamic tool's result, cut to whether it failed and the ids of what it made."""

from typing import Any

from workbench.t3.pipeline.transport import jstext
from workbench.t3.pipeline.transport.jsontext import Json, encode, parse
from workbench.t3.pipeline.v1.wire.slimming import nonblank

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


def compact_result(output: object) -> Json:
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
        if nonblank(value) and jstext.length(str(value)) <= _LONGEST_ID
    }
