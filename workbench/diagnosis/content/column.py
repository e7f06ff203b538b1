"""What one column's values are made of."""

import json
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from workbench.diagnosis.content.json_paths import (
    HUGE_BYTES,
    SHORTEST,
    Node,
    Path,
    Paths,
    Repeats,
    Split,
    is_escaped,
    packed_bytes,
    split_huge,
)
from workbench.diagnosis.names import IsField

# JSON objects that would be equal, and so could be stored once, but for a few changing keys.

_MOST_OBJECTS, _MOST_KEYS, _DEEPEST, _LARGEST_BYTES = 3000, 64, 3, 65_536
_FEWEST_ALIKE, _MOST_CHANGING, _COLLAPSE, _CHANGING_SHARE = 20, 4, 5, 0.35


@dataclass
class Unshared:
    """The objects that differ only in the same few keys."""

    rows: float = 0
    bytes: float = 0  # of all but one of each kind
    kinds: int = 0  # how many different objects there are without those keys
    keys: Counter[Path] = field(default_factory=Counter)  # by the rows that each keeps apart


class _Object(NamedTuple):
    digests: Sequence[int]  # of each key's value
    lengths: Sequence[int]
    size: int
    weight: float


class Sharing:
    def __init__(self) -> None:
        self._by_keys: defaultdict[tuple[Path, ...], list[_Object]] = defaultdict(list)
        self._offered, self._every = 0, 1

    def add(self, value: dict[str, Any], size: int, weight: float) -> None:
        self._offered += 1
        if self._offered > _MOST_OBJECTS * self._every:
            self._halve()
        if size <= _LARGEST_BYTES and self._offered * 0.6180339887 % 1 < 1 / self._every:
            leaves = dict(_leaves(value, ()))
            if 1 < len(leaves) <= _MOST_KEYS:
                digests, lengths = (array("q", map(of, leaves.values())) for of in (hash, len))
                stored = _Object(digests, lengths, size, weight * self._every)
                self._by_keys[tuple(leaves)].append(stored)

    def unshared(self) -> Unshared:
        found = Unshared()
        for keys, objects in self._by_keys.items():
            if len(objects) >= _FEWEST_ALIKE and (apart := _kept_apart(objects)):
                changing, kinds = apart
                rows = sum(each.weight for each in objects)
                found.rows += rows
                found.kinds += kinds
                found.bytes += sum(e.size * e.weight for e in objects) * (1 - kinds / len(objects))
                found.keys.update({keys[place]: round(rows) for place in changing})
        return found

    def _halve(self) -> None:
        self._every *= 2
        for keys, objects in list(self._by_keys.items()):
            self._by_keys[keys] = [each._replace(weight=2 * each.weight) for each in objects[1::2]]
            if not self._by_keys[keys]:
                del self._by_keys[keys]


def _leaves(value: dict[str, Any], path: Path) -> Iterator[tuple[Path, str]]:
    for key, member in value.items():
        if type(member) is dict and 0 < len(member) <= _MOST_KEYS / 4 and len(path) < _DEEPEST - 1:
            yield from _leaves(member, (*path, key))
        else:
            yield (*path, key), repr(member)


def _kept_apart(objects: list[_Object]) -> tuple[list[int], int] | None:
    """The places of the keys, and how many different objects are left without them."""
    places = range(len(objects[0].digests))

    def kinds(without: list[int]) -> int:
        others = [place for place in places if place not in without]
        return len({tuple([each.digests[place] for place in others]) for each in objects})

    if kinds([]) < len(objects) / 2:
        return None  # they are simply repeated
    varied = sorted(places, key=lambda at: -len({each.digests[at] for each in objects}))
    room = _CHANGING_SHARE * sum(each.size for each in objects)
    for count in range(1, min(_MOST_CHANGING + 1, len(places))):
        if sum(each.lengths[place] for each in objects for place in varied[:count]) > room:
            return None  # what changes is the content
        if (left := kinds(varied[:count])) <= len(objects) / _COLLAPSE:
            return varied[:count], left
    return None


_LIKE_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=[\[{])")
_NOT_TEXT = re.compile("[\0-\x08\ufffd]")

_NUMBER = rb"-?(?:0|[1-9]\d{0,17}+)(?:\.\d++)?+(?:[eE][-+]?\d{1,3}+)?+"
_NUMBERS = re.compile(rb"[\[(]?\s*+(%b(?:[,;\s]++%b)*+)[,;\s]*+[\])]?" % (_NUMBER, _NUMBER))
_FEWEST_IN_A_LIST, _READ_NUMBERS = 8, 64


def _spelled_bytes(raw: bytes) -> float:
    """What a number in text, or a list of them, takes beyond its binary form."""
    if not (found := _NUMBERS.fullmatch(raw)):
        return 0
    first = list(islice(re.finditer(_NUMBER, found[1]), _READ_NUMBERS))
    numbers = [json.loads(each[0]) for each in first]
    if len(numbers) == 1:
        return max(len(raw) - (numbers[0].bit_length() // 8 + 1 if found[1].isdigit() else 8), 0)
    packed = packed_bytes(numbers) * len(found[1]) / first[-1].end()
    return max(len(raw) - packed, 0) if len(numbers) >= _FEWEST_IN_A_LIST else 0


class Band(NamedTuple):
    """The values within a factor of two of one size."""

    values: float
    bytes: float
    paths: dict[Path, float]

    @property
    def size(self) -> float:
        return self.bytes / self.values


@dataclass(frozen=True)
class Column:
    """Where rows were sampled, these are estimates. Bytes outside JSON have the empty path."""

    bands: list[Band]  # smallest first
    repeated: dict[Path, float]
    repeating_values: float
    spelled: dict[Path, float]  # what numbers take as text, beyond their binary form
    unshared: Unshared
    binary_bytes: float
    is_field: IsField
    paths: dict[Path, float] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        for band in self.bands:
            for path, size in band.paths.items():
                self.paths[path] = self.paths.get(path, 0) + size

    @property
    def values(self) -> float:
        return sum(band.values for band in self.bands)

    @property
    def usual_size(self) -> float:
        """About the median."""
        left = self.values / 2
        return next((each.size for each in self.bands if (left := left - each.values) <= 0), 0)


class ColumnReader:
    def __init__(self, paths: Paths) -> None:
        self._paths, self._repeats, self._sharing = paths, Repeats(), Sharing()
        self._values: defaultdict[int, float] = defaultdict(float)
        self._parts: defaultdict[int, defaultdict[Node, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self._repeated: defaultdict[Node, float] = defaultdict(float)
        self._spelled: defaultdict[Node, float] = defaultdict(float)
        self._repeating_values = self._binary_bytes = 0.0

    def add(self, raw: bytes, weight: float) -> Any:
        """Returns the value if it is JSON. At no weight, it is only remembered as seen."""
        root, size = self._paths.root, len(raw)
        value, split = self._as_json(raw, weight)
        parts, repeated = (split.parts, split.repeated) if split else ({root: 1}, {})
        if not split and size >= SHORTEST:
            repeated = {root: self._repeated_in_plain(raw, weight)}
        if not weight:
            return None
        band, scale = size.bit_length(), weight * size / sum(parts.values())
        self._values[band] += weight
        tally = self._parts[band]
        for node, part in parts.items():
            tally[node] += part * scale
        for node, again in repeated.items():
            self._repeated[node] += again
        for node, extra in (split.spelled if split else {root: _spelled_bytes(raw)}).items():
            self._spelled[node] += max(extra, 0) * (scale if split else weight)
        self._repeating_values += weight if any(repeated.values()) else 0
        if type(value) is dict:
            self._sharing.add(value, size, weight)
        return value

    def finish(self, exact_bytes: int, *, is_sampled: bool) -> Column:
        """A sample's estimates are scaled so that they add up to what was counted."""
        estimated = sum(sum(parts.values()) for parts in self._parts.values())
        scale = exact_bytes / estimated if is_sampled and estimated else 1

        def folded(parts: dict[Node, float]) -> dict[Path, float]:
            return {path: size * scale for path, size in self._paths.folded(parts).items()}

        bands = [
            Band(self._values[band] * scale, sum(parts.values()) * scale, folded(parts))
            for band, parts in sorted(self._parts.items())
        ]
        return Column(
            bands,
            folded(self._repeated),
            self._repeating_values,
            folded(self._spelled),
            self._sharing.unshared(),
            self._binary_bytes * scale,
            self._paths.is_field,
        )

    def _as_json(self, raw: bytes, weight: float) -> tuple[Any, Split | None]:
        if not (start := _LIKE_JSON.match(raw)):
            return None, None
        split = Split(
            self._paths, self._repeats, weight, is_escaped=is_escaped(raw), structures=True
        )
        try:
            if len(raw) >= HUGE_BYTES:
                return split_huge(raw, split, start.end()), split
            value = json.loads(raw[start.end() :].decode("latin-1"))
            split.add(value, self._paths.root)
        except (ValueError, RecursionError):
            return None, None
        return value, split

    def _repeated_in_plain(self, raw: bytes, weight: float) -> float:
        if _NOT_TEXT.search(raw[:SHORTEST].decode(errors="replace")[:-1]):
            self._binary_bytes += weight * len(raw)
            return self._repeats.blob(raw, weight)
        return self._repeats.string(raw, len(raw), weight)
