"""JSON objects that would be equal, and so could be stored once, but for a few changing keys."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.diagnosis.content.paths import Path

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
