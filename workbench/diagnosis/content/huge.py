"""Splits a JSON value that is too large to parse whole, a window at a time.

Parsed, a long array takes ten times its size. What comes back is an abridged value: every long
string, list and object in it is cut short.
"""

import re
from contextlib import suppress
from typing import Any

from workbench.diagnosis.content.paths import Node
from workbench.diagnosis.content.splitting import DECODER, DEEPEST, Split
from workbench.nesting import MAX_DEPTH

HUGE_BYTES, WINDOW_BYTES = 2_000_000, 2**18
_MOST_FIELDS, _CUTS_TRIED, _TAIL = 32, 3, 4096
_SPACE = re.compile(rb"[ \t\r\n]*")
_STRING = re.compile(rb'"(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"')
_BRACKETS = {b"[": "[]", b"{": "{}"}


def split_huge(raw: bytes, split: Split, start: int = 0) -> Any:
    """Raises ValueError unless it is JSON."""
    walk = _Walk(raw, split)
    value, end = walk.value(walk.skip(start), split.paths.root, 0, 0)
    if walk.skip(end) != len(raw):
        raise ValueError("not JSON")
    return value


class _Walk:
    def __init__(self, raw: bytes, split: Split) -> None:
        self._raw, self._split = raw, split
        self._start, self._window = -1, ""

    def skip(self, at: int) -> int:
        spaces = _SPACE.match(self._raw, at)
        return spaces.end() if spaces else at

    def value(self, at: int, node: Node, label: int, depth: int) -> tuple[Any, int]:
        if small := self._parsed(at):
            self._split.add(small[0], node, label)
            return small
        if depth > MAX_DEPTH:
            raise ValueError("too deep")
        if brackets := _BRACKETS.get(self._raw[at : at + 1]):
            value, end = self._container(at, node, brackets, depth)
            self._split.parts[node] += label + 2
        elif string := _STRING.match(self._raw, at):
            value, end = self._text(at + 1), string.end()
            self._split.parts[node] += label + end - at
            self._split.note_string(node, value, end - at - 2)
        else:
            raise ValueError("not JSON")
        node.kind = type(value)
        node.values += 1
        node.bytes += end - at
        return value, end

    def _container(self, start: int, node: Node, brackets: str, depth: int) -> tuple[Any, int]:
        kept: Any = [] if brackets == "[]" else {}
        node.objects += brackets == "{}"
        at, one_by_one_until, closer = self.skip(start + 1), 0, brackets[1].encode()
        while kept or self._raw[at : at + 1] != closer:
            batch = self._batch(at, node, brackets) if at >= one_by_one_until else None
            if not batch and at >= one_by_one_until:
                one_by_one_until = at + WINDOW_BYTES
            members, end = batch or self._member(at, node, brackets, depth)
            if at - start < WINDOW_BYTES:
                kept.extend(members) if brackets == "[]" else kept.update(members)
            elif brackets == "{}" and len(kept) + len(members) <= _MOST_FIELDS:
                kept.update(members)  # a record's fields, such as the kind after its payload
            at = self.skip(end)
            if self._raw[at : at + 1] == closer:
                break
            at = self._past(b",", at)
            self._split.parts[node] += 1
        return kept, at + 1

    def _member(self, at: int, node: Node, brackets: str, depth: int) -> tuple[Any, int]:
        paths, is_deepest = self._split.paths, node.depth == DEEPEST
        if brackets == "[]":
            item, end = self.value(at, node if is_deepest else paths.items(node), 0, depth + 1)
            return [item], end
        key, end = self._parsed(at) or (None, at)
        if not isinstance(key, str):
            raise ValueError("not JSON")
        node.fields += 1
        child = node if is_deepest else node.children.get(key) or paths.child(node, key)
        member, end = self.value(self._past(b":", end), child, len(key) + 3, depth + 1)
        return {key: member}, end

    def _batch(self, at: int, node: Node, brackets: str) -> tuple[Any, int] | None:
        """Many members in one parse. A cut inside a member cannot parse, and another is tried."""
        text = self._text(at)
        opener = re.escape(text[:1]) if text[:1] in '[{"' else ""
        cuts = [each.start() for each in re.finditer(rf",\s*{opener}", text[-_TAIL:])]
        for cut in reversed(cuts[-_CUTS_TRIED:] if node.depth < DEEPEST else []):
            with suppress(ValueError, RecursionError):
                members, length = DECODER.raw_decode(
                    f"{brackets[0]}{text[: max(len(text) - _TAIL, 0) + cut]}{brackets[1]}"
                )
                if members:
                    self._split.members(members, node)
                    self._split.parts[node] += len(members) - 1
                    return members, at + length - 2
        return None

    def _parsed(self, at: int) -> tuple[Any, int] | None:
        """The value here and its end, if it fits in a window."""
        for start in dict.fromkeys((self._start, at)):
            if start != self._start:
                self._start, self._window = start, self._text(start)
            with suppress(ValueError, RecursionError):
                value, length = DECODER.raw_decode(self._window, at - start)
                # A number at the window's edge may go on beyond it.
                if length < len(self._window) - 4 or start + len(self._window) == len(self._raw):
                    return value, start + length
        return None

    def _past(self, mark: bytes, at: int) -> int:
        if self._raw[(at := self.skip(at)) : at + 1] != mark:
            raise ValueError("not JSON")
        return self.skip(at + 1)

    def _text(self, at: int) -> str:
        return self._raw[at : at + WINDOW_BYTES].decode("latin-1")
