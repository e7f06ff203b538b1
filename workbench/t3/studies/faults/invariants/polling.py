"""Rules about what a client keeps polling: badges, Git and the list of servers."""

from collections.abc import Callable

from workbench.t3.measuring import naive
from workbench.t3.measuring.bench import Bench, WatchedGit
from workbench.t3.pipeline.background.git import Repositories
from workbench.t3.pipeline.background.navigation import OVERSCAN_PIXELS, Badges, Bootstraps, ListRow
from workbench.t3.pipeline.clock import Cancel
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule

_ROW_PIXELS = 80


def _scrolled() -> tuple[list[tuple[int, int, int]], list[str]]:
    """Queries started, leases held and badges shown: with nothing near, rows 0-7, and rows 8-15."""
    queries: list[str] = []

    def watch(kind: str, key: object, report: Callable[[str], None]) -> Cancel:
        queries.append(kind)
        report(f"{kind} {key}")
        return lambda: None

    rows = [ListRow(f"worktree-{n}", n if n % 2 else None) for n in range(128)]
    badges, seen = Badges(rows, _ROW_PIXELS, watch, shown={126: "cached"}), []
    height = 8 * _ROW_PIXELS - 2 * OVERSCAN_PIXELS
    for first_row, visible in ((0, 0), (0, height), (8, height)):
        badges.scroll(first_row * _ROW_PIXELS + OVERSCAN_PIXELS, visible)
        seen.append((len(queries), len(badges.leases), len(badges.shown)))
    return seen, queries


@rule("B17", "live_queries")
def leases(bench: Bench, _: None) -> RuleResult:
    """Of 128 rows, only those in or near the viewport keep a query running."""
    seen, queries = _scrolled()
    counts = [(started, live) for started, live, _ in seen]
    return counts == [(0, 0), (8, 8), (16, 8)] and queries.count("vcs") == 8, counts[-1][1]


@rule("B18", "badges_lost")
def badges_stay(bench: Bench, _: None) -> RuleResult:
    """A row keeps its badge after it scrolls out of view."""
    shown = [badges for _, _, badges in _scrolled()[0]]
    return shown == [1, 9, 17], 17 - shown[-1]


@rule("B19", "subprocesses", Repositories, naive=naive.AlwaysCounts)
def local_status(bench: Bench, design: type[Repositories]) -> RuleResult:
    """A local Git status neither fetches nor counts commits. The full status does both."""
    git = WatchedGit(bench, design)
    local, commands = git.repositories.local_status(git.clone), list(git.commands)
    full = git.repositories.status(git.clone)
    skips = len(commands) == 1 and "--no-ahead-behind" in commands[0]
    return skips and local[2:] == (0, 0, 0) and full[2:] == (1, 1, 1), len(commands)


@rule("B20", "warnings", Repositories, naive=naive.EveryReaderWarns)
def shared_backoff(bench: Bench, design: type[Repositories]) -> RuleResult:
    """Worktrees share one backoff for a failing fetch, and only a real attempt logs a warning."""
    git, attempts = WatchedGit(bench, design), []
    git.remote.rename(bench.folder / "away")
    for second in range(0, 240, 15):
        before = git.fetches
        for folder in (git.clone, git.worktree):
            git.repositories.refresh(folder)
        attempts += [second] * (git.fetches - before)
        bench.clock.advance(15)
    return attempts == [0, 30, 90, 210] and len(git.warnings) == 4, len(git.warnings)


@rule("B21", "notifications", Bootstraps, naive=naive.FreshListEachPoll)
def stable_bootstraps(bench: Bench, design: type[Bootstraps]) -> RuleResult:
    """Polling the list of servers wakes its subscribers only when the list has changed."""
    heard: list[list[Json]] = []
    labels = ["Ubuntu"]
    poller = design(
        lambda: [{"id": "primary"}, *({"id": 1, "label": n} for n in labels)], heard.append
    )
    poller.keep_polling(bench.clock.timer)
    bench.clock.advance(60)
    labels.clear()
    bench.clock.advance(60)
    return list(map(len, heard)) == [1, 0], len(heard)
