"""How a subject's rows are named, drawn and judged. `Subject` adds what needs the layers above."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from workbench.base.subjects import load_subject
from workbench.display.looks import Look, distinct_looks
from workbench.results.metrics import label
from workbench.results.row import Row

_TRUST = {
    "exact": "Exact count.",
    "heap": "A heap size, which varies a little between runs.",
    "time": "A timing on this machine.",
}


class Design(NamedTuple):
    """What a variant is, for a reader who has never met it."""

    generation: str  # of the subject
    role: str  # whose it is, and whether it is shipped
    about: str


class Imported(NamedTuple):
    """What a file in a subject's own format holds."""

    rows: tuple[Row, ...]
    environment: dict[str, str]


class Compared(NamedTuple):
    """What a comparison looked at."""

    pairs: Sequence[tuple[Row | None, Row]]  # each new row, after its base
    unchecked: Collection[str]  # the `series` of rows that are missing or unseen
    scenario: str


class Presentation:
    """These defaults hold for a user's own study."""

    study_order: Sequence[str] = ()  # any study that is not named follows these
    labels: Mapping[str, str] = MappingProxyType({})  # of metrics and parameters
    looks: Mapping[str, Look] = MappingProxyType({})  # of variants

    def design_of(self, row: Row) -> Design | None:
        return None

    def trust(self, row: Row) -> str:
        """How far a figure can be trusted, in the words that go under its chart or table."""
        return _TRUST[row.kind]

    def is_over_by_design(self, row: Row) -> bool:
        """Whether it is meant to pass its ceiling."""
        return False

    def comment_sections(self, compared: Compared) -> Iterable[str]:
        """Markdown that opens a pull request's comment."""
        return ()

    def import_results(self, root: dict[str, Any], path: Path) -> Imported | None:
        """None unless the JSON is in a format of the subject's own."""
        return None


def presentation_of(subject: str) -> Presentation:
    return load_subject(subject, Presentation)


def label_of(row: Row, name: str | None = None) -> str:
    """Its metric, or one of its parameters, in words."""
    name = row.metric if name is None else name
    return presentation_of(row.subject).labels.get(name) or label(name)


def is_plural(noun: str) -> bool:
    """Whether a label can follow a number, as "missed events" can and "n" cannot."""
    return any(re.search("[^s]s$", word) for word in noun.split())


def looks_of(rows: Iterable[Row]) -> dict[str, Look]:
    own = {row.variant: presentation_of(row.subject).looks.get(row.variant) for row in rows}
    return distinct_looks(own)


def designs_in(rows: Iterable[Row]) -> list[tuple[str, Design]]:
    return list({(row.variant, design): None for row in rows if (design := design_of(row))})


def design_of(row: Row) -> Design | None:
    return presentation_of(row.subject).design_of(row)


def trust(row: Row) -> str:
    return presentation_of(row.subject).trust(row)
