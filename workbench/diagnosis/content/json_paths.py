"""Sharing a JSON value's bytes out among its paths, and noticing what was stored before."""

import json
import marshal
import re
from collections import Counter, defaultdict, deque
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from json.encoder import encode_basestring, encode_basestring_ascii
from typing import Any, NoReturn

from workbench.base.files import MAX_DEPTH
from workbench.diagnosis.names import ANY_ITEM, ANY_KEY, is_like_a_key
from workbench.sqlite.values import is_known_name, is_word_of_code, words_in

# The tree of JSON paths in a column, with keys that are really data folded into `*`.

Path = tuple[str, ...]

_MOST_FIELDS, _MOST_CHILDREN, _MOST_NODES = 48, 600, 30_000
_RARE, _HEAVY = 0.02, 0.2
_MANY_RECORDS = 10


class Node:
    __slots__ = (
        "bytes", "children", "depth", "fields", "kind", "name", "objects", "parent", "values"
    )  # fmt: skip

    def __init__(self, name: str = "", parent: "Node | None" = None) -> None:
        self.name, self.parent = name, parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.children: dict[str, Node] = {}
        self.kind: type = dict  # of the latest value that was not null
        self.values = self.bytes = 0  # seen here, and their size with all that is under them
        self.objects = self.fields = 0  # how many of them were objects, and their keys


class Paths:
    """`known` keys are never folded. Those under a name that ends in one of `maps` always are."""

    def __init__(self, known: Container[str] = (), maps: tuple[str, ...] = ()) -> None:
        self.root = Node()
        self._known, self._maps, self._nodes = known, maps, 0
        self._fields: dict[Path, frozenset[str]] = {}

    def child(self, node: Node, key: str) -> Node:
        """For a key that `node.children` lacks."""
        is_full = len(node.children) >= _MOST_CHILDREN or self._nodes >= _MOST_NODES
        is_data = is_full or node.name.endswith(self._maps) or not is_like_a_key(key)
        return self._named(node, ANY_KEY if is_data else key)

    def items(self, node: Node) -> Node:
        return self._named(node, ANY_ITEM)

    def path_of(self, node: Node) -> Path:
        """Once every value is in, since only then is it known which keys are data."""
        if node.parent is None:
            return ()
        return (*self.path_of(node.parent), ANY_KEY if self._is_data(node) else node.name)

    def folded(self, sizes: Mapping[Node, float]) -> dict[Path, float]:
        found: dict[Path, float] = {}
        for node, size in sizes.items():
            path = self.path_of(node)
            found[path] = found.get(path, 0) + size
        return found

    def is_field(self, path: Path) -> bool:
        """Whether its last key is evidently a field's name, and not data such as a person's."""
        if (above := path[:-1]) not in self._fields:
            nodes = [self.root]
            for step in above:
                nodes = [each for node in nodes for each in self._children_at(node, step)]
            self._fields[above] = frozenset().union(*map(self._fields_of, nodes))
        return path[-1] in self._fields[above]

    def _children_at(self, node: Node, step: str) -> list[Node]:
        if step == ANY_KEY:
            return [e for e in node.children.values() if e.name == ANY_KEY or self._is_data(e)]
        return [node.children[step]] if step in node.children else []

    def _fields_of(self, node: Node) -> set[str]:
        """A map's values are all of one kind and its keys unknown, where a record's are not."""
        keys = {name: each for name, each in node.children.items() if name != ANY_ITEM}
        known = {name for name in keys if name in self._known or is_known_name(name)}
        kinds = {float if each.kind is int else each.kind for each in keys.values()}
        if len(kinds) == 1 and len(known) < len(keys) / 2:  # in which Page is somebody too
            return {name for name in known if name in self._known}
        if len(kinds) > 1 and len(known) >= 2 * len(keys) / 3 and node.objects >= _MANY_RECORDS:
            # What every one of many records has, beside known fields, is a field as well,
            # unless it could be a bare surname.
            always = (name for name, each in keys.items() if each.values == node.objects)
            return known | {name for name in always if any(map(is_word_of_code, words_in(name)))}
        return known

    def _named(self, node: Node, name: str) -> Node:
        if name not in node.children:
            node.children[name] = Node(name, node)
            self._nodes += 1
        return node.children[name]

    def _is_data(self, node: Node) -> bool:
        """One of a crowd of keys, in each object or across them, unless it stands out by size."""
        parent = node.parent
        if not parent or node.name == ANY_ITEM or len(parent.children) <= _MOST_FIELDS:
            return False
        if parent.fields > _MOST_FIELDS * parent.objects:
            return node.bytes < _HEAVY * parent.bytes
        is_rare = node.values < max(_RARE * parent.objects, 2)
        return is_rare and node.bytes < _HEAVY * parent.bytes and node.name not in self._known


def subtrees(sizes: Mapping[Path, float]) -> Counter[Path]:
    """Each path's bytes, with those of all that is under it."""
    under: Counter[Path] = Counter()
    for path, size in sizes.items():
        for length in range(len(path) + 1):
            under[path[:length]] += round(size)
    return under


def dominant(sizes: Mapping[Path, float], share: float) -> Path:
    """The deepest path with this share of the bytes. It ends on a named key."""
    under = subtrees(sizes)
    path = max((each for each in under if under[each] >= share * under[()]), key=len, default=())
    while path and path[-1] in (ANY_KEY, ANY_ITEM):
        path = path[:-1]
    return path


# Content that was stored before. Only so much is remembered, and mostly as digests.

SHORTEST = 256  # a shorter repeat would cost about as much to refer to
_MOST_DIGESTS, _RECENT_BLOBS, _COMPARED_BYTES, _PROBES, _PROBE_BYTES = 200_000, 12, 2**17, 16, 32


class Repeats:
    """Each method gives the repeated bytes of the `weight` values that this one stands for."""

    def __init__(self) -> None:
        self._strings: dict[int, tuple[int, int, int, float]] = {}
        self._structures: set[int] = set()
        self._blobs: deque[bytes] = deque(maxlen=_RECENT_BLOBS)

    def string(self, text: str | bytes, size: int, weight: float) -> float:
        """It is repeated as far as it extends, or equals, an earlier one.

        `size` is its length, unless `text` is only the start of a huge one.
        """
        start = hash(text[:SHORTEST])
        length, digest, earlier_size, owed = self._strings.get(start, (0, 0, 0, 0))
        repeats = bool(length) and hash(text[:length]) == digest
        if length or len(self._strings) < _MOST_DIGESTS:
            # The first of them stood for others too, which count once they are known to repeat.
            others = 0 if repeats else size * max(weight - 1, 0)
            self._strings[start] = len(text), hash(text), size, others
        return min(earlier_size, size) * weight + owed if repeats else 0

    def structure(self, value: object, size: int, weight: float) -> float:
        """A list or an object, which may consist of short strings alone."""
        digest = hash(marshal.dumps(value, 2))  # type: ignore[arg-type]
        if digest in self._structures:
            return size * weight
        if len(self._structures) < _MOST_DIGESTS:
            self._structures.add(digest)
        return 0

    def blob(self, data: bytes, weight: float) -> float:
        """One that is mostly the same as a recent one, such as a snapshot with a new header."""
        head = data[:_COMPARED_BYTES]
        starts = (place * (len(head) - _PROBE_BYTES) // (_PROBES - 1) for place in range(_PROBES))
        probes = [head[start : start + _PROBE_BYTES] for start in starts]
        near = (each for each in self._blobs if probes[4] in each or probes[7] in each)
        share = max((sum(probe in each for probe in probes) for each in near), default=0) / _PROBES
        self._blobs.append(head)
        alike = share * len(data) * weight if share >= 0.5 else 0
        return max(alike, self.string(data, len(data), weight))


_DEEPEST = 12  # what lies deeper counts toward the path at this depth
_SHORTEST_STRUCTURE, _LONG_LIST = 96, 16
_NUMBERS = frozenset({int, float})


def _refuse(constant: str) -> NoReturn:
    raise ValueError("not JSON")


DECODER = json.JSONDecoder(parse_constant=_refuse)


class Split:
    """Of a value that was parsed with one character for each byte, so that lengths are sizes."""

    def __init__(
        self, paths: Paths, repeats: Repeats, weight: float, *, is_escaped: bool, structures: bool
    ) -> None:
        self.paths, self._repeats, self._weight = paths, repeats, weight
        self._is_escaped, self._structures = is_escaped, structures
        self._quote = encode_basestring_ascii if is_escaped else encode_basestring
        self.parts: defaultdict[Node, int] = defaultdict(int)
        self.repeated: defaultdict[Node, float] = defaultdict(float)
        self.spelled: defaultdict[Node, int] = defaultdict(int)  # bytes that packing would save
        self.is_too_deep = False
        self.visited = 0  # a measure of the work done
        self._repeated_so_far = 0.0

    def add(self, value: Any, node: Node, label: int = 0) -> int:
        """Returns its size, with that of the key before it. This runs for every leaf."""
        kind, size = type(value), 0
        if kind is str:
            own = len(self._quote(value))
            if own >= SHORTEST:
                self.note_string(node, value, len(value))
        elif kind is not dict and kind is not list:
            own = len(repr(value))  # as long in Python as in JSON
        elif node.depth == _DEEPEST or not value:
            own = self._length(value)
            self.is_too_deep |= own > MAX_DEPTH and _is_deeper(value, MAX_DEPTH - node.depth)
        else:
            before, own = self._repeated_so_far, len(value) + 1
            size = self.members(value, node)
            if kind is dict:
                node.objects += 1
            if self._structures and size >= _SHORTEST_STRUCTURE:
                whole = self._repeats.structure(value, size + own, self._weight)
                self._note_repeat(node, whole - (self._repeated_so_far - before))
        self.parts[node] += own + label
        size += own + label
        if value is not None:
            node.kind = kind
        node.values += 1
        node.bytes += size
        return size

    def members(self, value: dict[str, Any] | list[Any], node: Node) -> int:
        add, size = self.add, 0
        self.visited += len(value)
        if isinstance(value, dict):
            known, child = node.children.get, self.paths.child
            node.fields += len(value)
            for key, member in value.items():
                size += add(member, known(key) or child(node, key), len(key) + 3)
            return size
        items = self.paths.items(node)
        if len(value) > _LONG_LIST and _NUMBERS.issuperset(map(type, value)):
            size = self._length(value) - len(value) - 1
            self.parts[items] += size
            self.spelled[node] += size + len(value) - packed_bytes(value)
            return size
        for member in value:
            size += add(member, items)
        return size

    def note_string(self, node: Node, text: str, size: int) -> None:
        if size >= SHORTEST:
            self._note_repeat(node, self._repeats.string(text, size, self._weight))

    def _note_repeat(self, node: Node, size: float) -> None:
        if size > 0:
            self.repeated[node] += size
            self._repeated_so_far += size

    def _length(self, value: object) -> int:
        return len(json.dumps(value, ensure_ascii=self._is_escaped, separators=(",", ":")))


def packed_bytes(numbers: Sequence[float]) -> int:
    """As a binary array: of 32-bit floats, or of the narrowest integers that will do."""
    if float in map(type, numbers):
        return 4 * len(numbers)
    bits = int(max(max(numbers), -2 * min(numbers))).bit_length()
    return len(numbers) * next((size for size in (1, 2, 4) if bits <= 8 * size), 8)


def is_escaped(raw: bytes) -> bool:
    """Its writer spelled every other character as \\uXXXX, as Python does."""
    return raw.isascii() and b"\\u" in raw


def _is_deeper(value: Any, levels: int) -> bool:
    members = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(m, levels - 1) for m in members if type(m) in (dict, list))


# Splits a JSON value that is too large to parse whole, a window at a time.
#
# Parsed, a long array takes ten times its size. What comes back is an abridged value: every long
# string, list and object in it is cut short.

HUGE_BYTES, WINDOW_BYTES = 2_000_000, 2**18
_MOST_HUGE_FIELDS, _CUTS_TRIED, _TAIL = 32, 3, 4096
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
            elif brackets == "{}" and len(kept) + len(members) <= _MOST_HUGE_FIELDS:
                kept.update(members)  # a record's fields, such as the kind after its payload
            at = self.skip(end)
            if self._raw[at : at + 1] == closer:
                break
            at = self._past(b",", at)
            self._split.parts[node] += 1
        return kept, at + 1

    def _member(self, at: int, node: Node, brackets: str, depth: int) -> tuple[Any, int]:
        paths, is_deepest = self._split.paths, node.depth == _DEEPEST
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
        for cut in reversed(cuts[-_CUTS_TRIED:] if node.depth < _DEEPEST else []):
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
