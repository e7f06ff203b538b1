"""How a diagnosis refers to things. Whatever it takes from a file passes through here."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from zlib import crc32

from workbench.base.errors import InputError, option
from workbench.base.text import printable
from workbench.sqlite.values import is_known_name

ANY_KEY, ANY_ITEM = "*", "[]"
ANONYMOUS_SOURCE = "an anonymous source"
MARKED_ID = re.compile(r"\b[a-z]+#[\da-f]{6}\b")
# An id has digits scattered through it; a name, such as base64Data, has one run at most.
_LIKE_A_KEY = re.compile(r"(?=.{1,40}\Z)[A-Za-z_$@][A-Za-z_-]*(\d{1,3}[A-Za-z_-]*)?", re.ASCII)
_UUID_OR_COUNTER = re.compile(
    r"\b([\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|\d{1,3})\b", re.ASCII | re.IGNORECASE
)
_LONGEST_SHOWN = 200

IsField = Callable[[tuple[str, ...]], bool]  # whether the last step of a JSON path is a field


def is_like_a_key(key: str) -> bool:
    return bool(_LIKE_A_KEY.fullmatch(key))


def is_numbered(shown: str, own_nouns: Sequence[str]) -> bool:
    """Whether it holds a number that stands for a name, as `table-3` does."""
    nouns = "|".join(("unknown", "table", "column", "value", *own_nouns))
    return bool(re.search(rf"\b(?:{nouns})-\d+\b", shown))


def shown_id(what: str, id: str) -> str:
    """A random id is shown. Any other gets a mark that is the same in every output."""
    if is_known_name(_UUID_OR_COUNTER.sub("id", id)):
        return id
    return f"{what}#{crc32(id.encode(errors='replace')) % 2**24:06x}"


def joined(steps: Sequence[str]) -> str:
    return "".join(each if each == ANY_ITEM else f".{each}" for each in steps).removeprefix(".")


def steps_of(path: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^.\[]+|\[\]", path))


@dataclass(frozen=True)
class Vocabulary:
    """What the file's program is known to define, and so is nobody's own."""

    schema: Container[str] = ()
    keys: Container[str] = ()
    words: Container[object] = ()


class Names:
    """By default: the schema's names, fields, and words that are nobody's own."""

    is_anonymous = shows_values = False

    def __init__(self) -> None:
        self.known = Vocabulary()
        self.masked: set[str] = set()  # what was shown in the place of something that has a value
        self._numbers: defaultdict[str, dict[object, int]] = defaultdict(dict)

    def id(self, what: str, id: str) -> str:
        return id if (shown := shown_id(what, id)) == id else self._masking(shown)

    def word(self, text: object) -> str:
        """A type or a kind, such as an event's."""
        if isinstance(text, str) and (text in self.known.words or is_known_name(text)):
            return text
        return self._masking(self._numbered("unknown", text))

    def component(self, what: str, name: str) -> str:
        """A part of the program, whose name the file stores as a value."""
        if name in self.known.schema or is_known_name(name):
            return name
        return self._masking(self._numbered(what, name))

    def value(self, text: str, *, is_common: bool) -> str:
        """One that groups rows."""
        return text if is_common else self._masking(self._numbered("value", text))

    def path(self, steps: tuple[str, ...], is_field: IsField) -> str:
        shown = tuple(
            step if step == ANY_ITEM or self._shows(steps[: place + 1], is_field) else ANY_KEY
            for place, step in enumerate(steps)
        )
        return joined(shown) if shown == steps else self._masking(joined(shown))

    def in_schema(self, name: str, what: str) -> str:
        return name

    def file(self, name: str) -> str:
        return name

    def _shows(self, steps: tuple[str, ...], is_field: IsField) -> bool:
        return is_like_a_key(steps[-1]) and is_field(steps)

    def _masking(self, shown: str) -> str:
        self.masked.add(shown)
        return shown

    def _numbered(self, what: str, name: object) -> str:
        numbers = self._numbers[what]
        return f"{what}-{numbers.setdefault(name, len(numbers) + 1)}"


class WithValues(Names):
    """For whoever asked to see them."""

    shows_values = True

    def id(self, what: str, id: str) -> str:
        return self.word(id)

    def word(self, text: object) -> str:
        return printable(str(text)[:_LONGEST_SHOWN])

    def component(self, what: str, name: str) -> str:
        return self.word(name)

    def value(self, text: str, *, is_common: bool) -> str:
        return self.word(text)

    def _shows(self, steps: tuple[str, ...], is_field: IsField) -> bool:
        return True


class Anonymous(Names):
    """For a public report: only the subject's words. Anything else gets a number, and no SQL."""

    is_anonymous = True

    def id(self, what: str, id: str) -> str:
        return self._numbered(what, id)

    def word(self, text: object) -> str:
        return str(text) if text in self.known.words else self._numbered("unknown", text)

    def component(self, what: str, name: str) -> str:
        return self.in_schema(name, what)

    def value(self, text: str, *, is_common: bool) -> str:
        return self._numbered("value", text)

    def in_schema(self, name: str, what: str) -> str:
        return name if name in self.known.schema else self._numbered(f"unknown-{what}", name)

    def file(self, name: str) -> str:
        return ANONYMOUS_SOURCE

    def _shows(self, steps: tuple[str, ...], is_field: IsField) -> bool:
        return steps[-1] in self.known.keys

    def _masking(self, shown: str) -> str:
        return shown


def names_for(*, anonymous: bool, show_values: bool) -> Names:
    if anonymous and show_values:
        either = option("--anonymous or --show-values", "anonymous=True or show_values=True")
        raise InputError(f"give either {either}, not both")
    if anonymous:
        return Anonymous()
    return WithValues() if show_values else Names()
