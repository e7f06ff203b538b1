"""What a variant is, for a reader who has never met it. A subject introduces its own."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from workbench.plugins import Hook
from workbench.results.row import Row


class Design(NamedTuple):
    generation: str  # of the subject
    role: str  # whose it is, and whether it is shipped
    about: str


_INTRODUCE = Hook[Callable[[Row], Design | None]]("introduce", lambda _: None)


def design_of(row: Row) -> Design | None:
    return _INTRODUCE.of(row.subject)(row)


def designs_in(rows: Iterable[Row]) -> list[tuple[str, Design]]:
    return list({(row.variant, design): None for row in rows if (design := design_of(row))})
