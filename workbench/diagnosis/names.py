"""How a diagnosis refers to things. Whatever it takes from a file passes through here."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass

ANY_KEY, ANY_ITEM = "*", "[]"
ANONYMOUS_SOURCE = "an anonymous source"
NUMBERED = re.compile(r"\b(?:thread|unknown|table|column|value|projector)-\d+\b")
# An id has digits scattered through it; a name, such as base64Data, has one run at most.
_LIKE_A_KEY = re.compile(r"(?=.{1,40}\Z)[A-Za-z_$@][A-Za-z_-]*(\d{1,3}[A-Za-z_-]*)?", re.ASCII)
_LIKE_A_WORD = re.compile(r"[\w.:-]{1,80}", re.ASCII)


def is_like_a_key(key: str) -> bool:
    return bool(_LIKE_A_KEY.fullmatch(key))


@dataclass(frozen=True)
class Vocabulary:
    """What the file's program is known to define, and so is nobody's own."""

    schema: Container[str] = ()
    keys: Container[str] = ()
    words: Container[object] = ()


class Names:
    """For the file's owner: its ids and its schema's names, but nothing that reads as content."""

    is_anonymous = False

    def __init__(self) -> None:
        self.known = Vocabulary()
        self._numbers: defaultdict[str, dict[object, int]] = defaultdict(dict)

    def thread(self, id: str) -> str:
        return id

    def word(self, text: object) -> str:
        """An event's type, or an activity's or an item's kind."""
        return text if isinstance(text, str) and _LIKE_A_WORD.fullmatch(text) else ANY_KEY

    def value(self, value: object, identifier: str | None) -> str:
        """One that groups rows. Without an `identifier` it may be content, and gets a number."""
        return identifier or self._numbered("value", value)

    def key(self, key: str) -> str:
        return key if is_like_a_key(key) else ANY_KEY

    def path(self, steps: Iterable[str]) -> str:
        shown = (step if step == ANY_ITEM else f".{self.key(step)}" for step in steps)
        return "".join(shown).removeprefix(".")

    def in_schema(self, name: str, what: str) -> str:
        return name

    def file(self, name: str) -> str:
        return name

    def _numbered(self, what: str, name: object) -> str:
        numbers = self._numbers[what]
        return f"{what}-{numbers.setdefault(name, len(numbers) + 1)}"


class Anonymous(Names):
    """For a public report: only known words. Anything else gets a number."""

    is_anonymous = True

    def thread(self, id: str) -> str:
        return self._numbered("thread", id)

    def word(self, text: object) -> str:
        return str(text) if text in self.known.words else self._numbered("unknown", text)

    def value(self, value: object, identifier: str | None) -> str:
        return self._numbered("value", value)

    def key(self, key: str) -> str:
        return key if key in self.known.keys else ANY_KEY

    def in_schema(self, name: str, what: str) -> str:
        return name if name in self.known.schema else self._numbered(f"unknown-{what}", name)

    def file(self, name: str) -> str:
        return ANONYMOUS_SOURCE
