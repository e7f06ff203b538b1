"""Rows and bytes by the values that group rows: a log level, a session's id, a key's prefix."""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.diagnosis.content.json_paths import Path
from workbench.diagnosis.names import is_like_a_key
from workbench.diagnosis.reader import as_text
from workbench.sqlite.values import is_common_word

LONGEST = 200
_MOST_VALUES, _MOST_DIMENSIONS, _LARGEST_ROWS, _FEWEST_SEEN = 1000, 96, 100, 3
_PREFIX = re.compile(rb"[A-Za-z][A-Za-z_.-]{0,40}?(?:[:/|]|[_.-](?=[^_.:-]*\d|[^_.:-]{16}))")
_IDENTIFIER, _SETTING = r"[\w.:-]{1,64}\*?", r"\w[\w.:-]{0,63}(/[\w.:-]{0,63}){0,2}\*?"
_KEY_NAME = re.compile(r"(?i:(^|_)(k|key|id|uuid))$|[a-z](Id|ID|Key)$")
_SETTING_NAME = re.compile(r"(?i)k|key")
_MEASURE = re.compile(r"(?i)time|date|^ts|_at$|(?-i:At)$|hash")
# Under such a name even a common word is somebody's own: a password may be "admin".
_CONTENT = re.compile(
    r"(?i)title|text|content|body|message$|msg$|prompt|query|comment|note|summar|descr|subject"
    r"|value|^v$|data$|input|output|answer|command|slug|label|path|file|dir|url|host|address|^ip"
    r"|mail|phone|user_?name|login|author|(^|first_?|last_?|full_?|display_?)name$"
    r"|secret|token|passw|auth|cookie|credential|(api|access|private|license|session)_?key"
    r"|(^|_)(pin|otp|ssn|iban|card|dob|sex|zip)($|_)|birth|gender|diagnos|owner|person"
)


class Dimension(NamedTuple):
    column: str
    path: Path = ()
    is_prefix: bool = False

    @property
    def name(self) -> str:
        return self.path[-1] if self.path else self.column


Label = tuple[Dimension, bytes | int]


@dataclass(slots=True)
class Group:
    dimension: Dimension
    value: bytes | int
    rows: float = 0
    bytes: float = 0
    seen: int = 0

    @property
    def is_nameable(self) -> bool:
        """It groups rows, or else is one row's key."""
        name = self.dimension.name
        return self.seen >= _FEWEST_SEEN or (not self.dimension.path and is_key(name))

    @property
    def text(self) -> str:
        return as_text(self.value)

    @property
    def is_common(self) -> bool:
        return self.is_nameable and is_common(self.text, self.dimension.name)

    @property
    def is_label(self) -> bool:
        """It tells a kind of row, where a piece of their content would not."""
        return self.is_nameable and is_label(self.text, self.dimension.name)


def without_twins(groups: Iterable[Group]) -> list[Group]:
    """Largest first. Of those with the same rows, such as a logger and its file, one stays."""
    unique: dict[tuple[float, float], Group] = {}
    for group in sorted(
        groups, key=lambda each: (-each.bytes, not each.is_common, not each.is_label)
    ):
        unique.setdefault((group.rows, group.bytes), group)
    return list(unique.values())


def is_key(name: str) -> bool:
    return bool(_KEY_NAME.search(name))


def is_label(text: str, name: str) -> bool:
    form = _SETTING if _SETTING_NAME.fullmatch(name) else _IDENTIFIER
    is_a_number = not is_key(name) and re.fullmatch(r"[\d.:-]{4,}", text)  # such as a phone's
    return bool(re.fullmatch(form, text, re.ASCII)) and not (is_a_number or _CONTENT.search(name))


def is_common(text: str, name: str) -> bool:
    word = text[:-2] if text.endswith("*") and not text[-2:-1].isalnum() else text  # a prefix
    return is_common_word(word) and not _CONTENT.search(name)


class Grouper:
    """Finds the labels in one column's values. A number is one only under an id's name."""

    def __init__(self, column: str, *, is_link: bool) -> None:
        self._column, self._is_key = column, is_link or is_key(column)
        self._whole, self._prefix = Dimension(column), Dimension(column, is_prefix=True)
        self.is_a_measure = bool(_MEASURE.search(column)) and not self._is_key
        self._inside: dict[Path, Dimension | None] = {}

    def labels(self, value: object) -> Iterator[Label]:
        if type(value) is bytes and 0 < len(value) <= LONGEST:
            yield self._whole, value
            if self._is_key and (prefix := _PREFIX.match(value)):
                yield self._prefix, prefix[0] + b"*"
        elif type(value) is int and self._is_key:
            yield self._whole, value

    def labels_inside(self, parsed: dict[str, Any], path: Path = ()) -> Iterator[Label]:
        for key, member in parsed.items() if len(parsed) <= _MOST_DIMENSIONS else ():
            if type(member) is str and 0 < len(member) <= LONGEST / 2:
                if dimension := self._dimension((*path, key)):
                    yield dimension, member.encode("latin-1", "replace")
            elif type(member) is dict and not path:
                yield from self.labels_inside(member, (key,))

    def _dimension(self, path: Path) -> Dimension | None:
        if path not in self._inside and len(self._inside) < _MOST_DIMENSIONS:
            is_apt = all(map(is_like_a_key, path)) and not _MEASURE.search(path[-1])
            self._inside[path] = Dimension(self._column, path) if is_apt else None
        return self._inside.get(path)


class Groups:
    def __init__(self) -> None:
        self.by_dimension: dict[Dimension, dict[bytes | int, Group]] = {}
        self._largest: list[tuple[int, int, float, list[Label]]] = []
        self._rows = 0

    def add(self, labels: list[Label], size: int, weight: float) -> None:
        for dimension, value in labels:
            groups = self.by_dimension.get(dimension) or self.by_dimension.setdefault(dimension, {})
            if (group := groups.get(value)) is None:
                if len(groups) >= _MOST_VALUES:
                    for each in self.ranked(dimension)[_MOST_VALUES // 2 :]:
                        del groups[each.value]
                group = groups[value] = Group(dimension, value)
            group.rows += weight
            group.bytes += weight * size
            group.seen += 1
        self._rows += 1
        keep = heapq.heappush if len(self._largest) < _LARGEST_ROWS else heapq.heappushpop
        keep(self._largest, (size, self._rows, weight, labels))

    def ranked(self, dimension: Dimension) -> list[Group]:
        return sorted(self.by_dimension[dimension].values(), key=lambda group: -group.bytes)

    def leaders(self, table_rows: int) -> list[Group]:
        """The largest group of each dimension that tells rows apart; largest first."""
        firsts = (self.ranked(dimension)[0] for dimension in self.by_dimension)
        telling = (
            each
            for each in firsts
            if each.is_nameable
            and (len(self.by_dimension[each.dimension]) > 1 or each.rows < 0.9 * table_rows)
            and each.rows < table_rows
        )
        return without_twins(telling)

    def of_the_largest_rows(self, table_rows: int) -> Group | None:
        """The narrowest group that has nearly all of their bytes."""
        held: Counter[Label] = Counter()
        for size, _, weight, labels in self._largest:
            held.update(dict.fromkeys(labels, round(size * weight)))
        most = 0.8 * sum(size * weight for size, _, weight, _ in self._largest)
        groups = (self.by_dimension[at].get(value) for (at, value), n in held.items() if n >= most)
        narrow = (each for each in groups if each and each.is_label)
        few = (each for each in narrow if each.rows <= max(table_rows / 2, 1))
        return min(few, key=lambda group: group.rows, default=None)
