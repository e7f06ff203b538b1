"""Rules about what a client keeps polling: badges, Git and the list of servers."""

from collections.abc import Callable, Iterator

from workbench.t3.measuring import naive
from workbench.t3.measuring.bench import Bench, WatchedGit
from workbench.t3.pipeline.background.git import Repositories, Status, run_git
from workbench.t3.pipeline.background.navigation import OVERSCAN_PIXELS, Badges, Bootstraps, ListRow
from workbench.t3.pipeline.clock import Cancel
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule

_ROW_PIXELS = 80
_ROWS = [ListRow(f"worktree-{n}", n if n % 2 else None) for n in range(128)]
_BADGES = [f"pull-request {n}" if n % 2 else f"vcs worktree-{n}" for n in range(16)]


def _scrolled() -> Iterator[tuple[list[str], dict[int, str]]]:
    """Queries running and badges shown: with nothing near, rows 0-7, and rows 8-15.

    The model's client draws no list, so the rows, the viewport and the queries are all made up.
    """
    running: list[str] = []

    def watch(kind: str, key: object, report: Callable[[str], None]) -> Cancel:
        running.append(badge := f"{kind} {key}")
        report(badge)
        return lambda: running.remove(badge)

    badges = Badges(_ROWS, _ROW_PIXELS, watch, shown={126: "cached"})
    height = 8 * _ROW_PIXELS - 2 * OVERSCAN_PIXELS
    for first_row, visible in ((0, 0), (0, height), (8, height)):
        badges.scroll(first_row * _ROW_PIXELS + OVERSCAN_PIXELS, visible)
        yield list(running), dict(badges.shown)


@rule("B17", "live_queries", is_illustration=True)
def leases(bench: Bench, _: None) -> RuleResult:
    """Of 128 sidebar rows, only those on or near the screen keep a query running."""
    running = [queries for queries, _ in _scrolled()]
    return running == [[], _BADGES[:8], _BADGES[8:]], len(running[-1])


@rule("B18", "badges_lost", is_illustration=True)
def badges_stay(bench: Bench, _: None) -> RuleResult:
    """A sidebar row keeps its badge after it scrolls out of view."""
    shown = [badges for _, badges in _scrolled()]
    wanted = [dict(enumerate(_BADGES[:seen])) | {126: "cached"} for seen in (0, 8, 16)]
    return shown == wanted, len(wanted[-1].keys() - shown[-1].keys())


@rule("B19", "subprocesses", Repositories, earlier=naive.AlwaysCounts)
def local_status(bench: Bench, design: type[Repositories]) -> RuleResult:
    """A local Git status neither fetches nor counts commits. The full status does both."""
    git = WatchedGit(bench, design)
    (git.clone / "new.txt").touch()
    branch = run_git(git.clone, "symbolic-ref", "--short", "HEAD").strip()
    local, commands = git.repositories.local_status(git.clone), list(git.commands)
    full = git.repositories.status(git.clone)
    skips = len(commands) == 1 and "--no-ahead-behind" in commands[0]
    right = local == Status(branch, changed_files=1) and full == Status(branch, 1, 1, 1, 1)
    return skips and right, len(commands)


@rule("B20", "warnings", Repositories, earlier=naive.EveryReaderWarns)
def shared_backoff(bench: Bench, design: type[Repositories]) -> RuleResult:
    """When a Git fetch fails, all of that repository's worktrees wait before the next. Only a real
    attempt logs a warning."""
    git, attempts, fresh = WatchedGit(bench, design), [], []
    git.remote.rename(bench.folder / "away")
    for second in range(0, 240, 15):
        before = git.fetches
        fresh += [git.repositories.refresh(folder) for folder in (git.clone, git.worktree)]
        attempts += [second] * (git.fetches - before)
        bench.clock.advance(15)
    (bench.folder / "away").rename(git.remote)
    bench.clock.advance(240)
    right = not any(fresh) and git.repositories.refresh(git.worktree)
    return right and attempts == [0, 30, 90, 210] and len(git.warnings) == 4, len(git.warnings)


@rule("B21", "notifications", Bootstraps, earlier=naive.FreshListEachPoll)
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
    notifications = len(heard)
    for label in ("Debian", "Fedora"):  # the second change leaves the list as long as it was
        labels[:] = [label]
        bench.clock.advance(60)
    told = [[server["label"] for server in servers] for servers in heard]
    return told == [["Ubuntu"], [], ["Debian"], ["Fedora"]], notifications
