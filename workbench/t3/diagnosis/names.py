"""How a diagnosis refers to things. Whatever it takes from a file passes through here."""

import re
from collections import defaultdict
from collections.abc import Container

from workbench.t3.measuring.fields import KNOWN_KEYS
from workbench.t3.sources.sample import ANONYMOUS_SOURCE
from workbench.t3.workloads.vocabulary import WORDS

_LIKE_A_KEY, _LIKE_A_WORD = (
    re.compile(r"[A-Za-z_]{1,32}\d{0,3}", re.A),
    re.compile(r"[\w.:-]{1,80}", re.A),
)


class Names:
    """For the file's owner: its ids and its schema's names, but nothing that reads as content."""

    def thread(self, id: str) -> str:
        return id

    def word(self, text: object) -> str:
        """An event's type, or an activity's or an item's kind."""
        return text if isinstance(text, str) and _LIKE_A_WORD.fullmatch(text) else "*"

    def key(self, key: str) -> str:
        return key if _LIKE_A_KEY.fullmatch(key) else "*"

    def in_schema(self, name: str, known: Container[str], what: str) -> str:
        return name

    def file(self, name: str) -> str:
        return name


class Anonymous(Names):
    """For a public report: only words that T3 defines. Anything else gets a number."""

    def __init__(self) -> None:
        self._numbers: defaultdict[str, dict[object, int]] = defaultdict(dict)

    def thread(self, id: str) -> str:
        return self._numbered("thread", id)

    def word(self, text: object) -> str:
        return str(text) if text in WORDS else self._numbered("unknown", text)

    def key(self, key: str) -> str:
        return key if key in KNOWN_KEYS else "*"

    def in_schema(self, name: str, known: Container[str], what: str) -> str:
        return name if name in known else self._numbered(f"unknown-{what}", name)

    def file(self, name: str) -> str:
        return ANONYMOUS_SOURCE

    def _numbered(self, what: str, name: object) -> str:
        numbers = self._numbers[what]
        return f"{what}-{numbers.setdefault(name, len(numbers) + 1)}"
