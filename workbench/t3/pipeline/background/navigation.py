"""What a client keeps polling: badges for the rows in view, and the list of local servers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from workbench.t3.pipeline.clock import Cancel, Timer
from workbench.t3.pipeline.transport.jsontext import Json

OVERSCAN_PIXELS = 160
_POLL_SECONDS = 2
_COMPARED = ("id", "label", "runningDistro", "httpBaseUrl", "wsBaseUrl", "bootstrapToken")


class ListRow(NamedTuple):
    worktree: str
    pull_request: int | None = None


# Starts a live query of a kind and key, which reports each new badge until it is cancelled.
Watch = Callable[[str, object, Callable[[str], None]], Cancel]


@dataclass
class Badges:
    rows: Sequence[ListRow]
    row_pixels: int
    watch: Watch
    shown: dict[int, str] = field(default_factory=dict)  # by row; a badge outlives its lease
    leases: dict[int, Cancel] = field(default_factory=dict)

    def scroll(self, top: int, height: int) -> None:
        first = max(top - OVERSCAN_PIXELS, 0) // self.row_pixels
        last = (top + height + OVERSCAN_PIXELS - 1) // self.row_pixels
        near = range(len(self.rows))[first : last + 1] if height else range(0)
        for index in self.leases.keys() - set(near):
            self.leases.pop(index)()
        for index in (index for index in near if index not in self.leases):
            row = self.rows[index]
            query: tuple[str, object] = (
                ("pull-request", row.pull_request) if row.pull_request else ("vcs", row.worktree)
            )
            self.leases[index] = self.watch(*query, partial(self.shown.__setitem__, index))


@dataclass
class Bootstraps:
    """Subscribers compare by identity, so an unchanged poll must keep the same list."""

    read: Callable[[], list[Json]]
    notify: Callable[[list[Json]], object]
    current: list[Json] = field(default_factory=list)

    def keep_polling(self, timer: Timer) -> None:
        timer(_POLL_SECONDS, lambda: self.keep_polling(timer))
        try:
            fresh = [entry for entry in self.read() if entry["id"] != "primary"]
        except OSError:
            return
        if not self.is_unchanged(fresh):
            self.current = fresh
            self.notify(fresh)

    def is_unchanged(self, fresh: list[Json]) -> bool:
        old, new = (
            [list(map(each.get, _COMPARED)) for each in side] for side in (self.current, fresh)
        )
        return old == new
