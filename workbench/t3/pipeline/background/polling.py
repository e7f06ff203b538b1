"""What a client keeps polling: Git status, badges and the list of local servers."""

import os
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from workbench.t3.pipeline.clock import Cancel, Clock, Timer
from workbench.t3.pipeline.transport.javascript import Json

# A worktree's Git status, and the fetches that all worktrees of a repository share.

_TIMEOUT_SECONDS, _MOST_KEYS = 5, 2048
_FRESH, _FIRST_BACKOFF, _LONGEST_BACKOFF = 15, 30, 15 * 60

Git = Callable[..., str]  # given a folder and arguments


def run_git(folder: Path, *arguments: str) -> str:
    # Inside a Git hook, GIT_DIR would send these commands to another repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return subprocess.run(
        ["git", "-C", folder, *arguments],
        env=environment | {"GIT_TERMINAL_PROMPT": "0"},
        capture_output=True,
        check=True,
        timeout=_TIMEOUT_SECONDS,
    ).stdout.decode(errors="replace")


class Status(NamedTuple):
    branch: str
    changed_files: int
    ahead: int = 0
    behind: int = 0
    ahead_of_default: int = 0


class _Attempt(NamedTuple):
    lasts_until: datetime
    failures: int  # in a row


@dataclass
class Repositories:
    clock: Clock
    warn: Callable[[str], object]
    git: Git = run_git
    _attempts: dict[tuple[Path, str], _Attempt] = field(default_factory=dict)

    def local_status(self, folder: Path) -> Status:
        """Never fetches, and never walks history to count commits."""
        headers, changed = self._status(folder, "--no-ahead-behind")
        return Status(headers["branch.head"], changed)

    def status(self, folder: Path, remote: str = "origin") -> Status:
        self.refresh(folder, remote)
        headers, changed = self._status(folder)
        ahead, behind = (abs(int(count)) for count in headers.get("branch.ab", "0 0").split())
        of_default = 0
        with suppress(subprocess.CalledProcessError):  # the remote names no default branch
            of_default = int(self.git(folder, "rev-list", "--count", f"{remote}/HEAD..HEAD"))
        return Status(headers["branch.head"], changed, ahead, behind, of_default)

    def refresh(self, folder: Path, remote: str = "origin") -> bool:
        """Whether the remote's refs are fresh. If not, readers go on with those that they have."""
        common = self.git(folder, "rev-parse", "--git-common-dir").strip()
        key = (folder / common).resolve(), remote
        attempt = self._attempts.pop(key, _Attempt(self.clock(), 0))
        if attempt.lasts_until <= self.clock():
            attempt = self._fetch(folder, remote, attempt.failures)
        self._attempts[key] = attempt
        if len(self._attempts) > _MOST_KEYS:
            del self._attempts[next(iter(self._attempts))]
        return not attempt.failures

    def _fetch(self, folder: Path, remote: str, failures: int) -> _Attempt:
        try:
            self.git(folder, "fetch", "--quiet", "--", remote)
        except subprocess.SubprocessError:
            self.warn(f"could not fetch {remote}")
            backoff = min(_FIRST_BACKOFF * 2**failures, _LONGEST_BACKOFF)
            return _Attempt(self.clock() + timedelta(seconds=backoff), failures + 1)
        return _Attempt(self.clock() + timedelta(seconds=_FRESH), 0)

    def _status(self, folder: Path, *options: str) -> tuple[dict[str, str], int]:
        lines = self.git(folder, "status", "--porcelain=2", "--branch", *options).splitlines()
        headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
        return headers, len(lines) - len(headers)


# What a client keeps polling: badges for the rows in view, and the list of local servers.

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
