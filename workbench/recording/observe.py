"""One run of a user's command under the probes, and the totals that it leaves."""

import errno
import json
import os
import re
import shutil
import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

from workbench.base.disk_space import OutOfSpace, is_out_of_space
from workbench.base.files import scratch_directory
from workbench.base.progress import progress_bar
from workbench.base.text import some
from workbench.probes.python.agent import OPTIONS, Options, variables
from workbench.probes.python.children import lost_carrier, through_env, why_not_followed, with_probe
from workbench.probes.python.code_counts import CODE_METRICS, LINES
from workbench.probes.python.collector import CALL_METRICS, METRICS, StatementTotals
from workbench.probes.python.counts_file import INTACT, Counts, CountsFile, read_counts
from workbench.probes.python.current_test import PYTEST_VARIABLE
from workbench.recording.call_log import CallLogReader
from workbench.recording.call_sites import at_their_sites
from workbench.recording.code import CodeCounts, read_code
from workbench.recording.command import noticing_escapes, run_command, survivors
from workbench.recording.node_replay import REPLAYED, NodeReplay, Replayed, diverged, unreplayed
from workbench.results.environment import REPLAY_SQLITE
from workbench.sqlite.fingerprint import abbreviate

_MOST_NAMED = 3
_COUNTS = "WORKBENCH_COUNTS"  # by which a process is known to be the command's
_EVERYTHING = (*METRICS, *CODE_METRICS, LINES)
_NO_ROOM = ("SQLITE_FULL", os.strerror(errno.ENOSPC))


@dataclass(frozen=True)
class Watching:
    """What is counted besides SQL's totals."""

    calls: bool = False
    by_test: bool = False
    databases: Sequence[str] = ()  # patterns for the files that count; all of them if none


@dataclass(frozen=True)
class Side:
    """One of two trees that are compared. Its callers are then whole stacks, by their files."""

    root: Path
    folder: Path  # in which the command runs
    lines: Sequence[str] = ()  # the files whose lines are wanted, from the root
    in_place_of: Path | None = None  # to which an editable install may point
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Observed:
    counts: Counts
    code: CodeCounts | None
    status: int | None  # which is None after Ctrl-C

    @cached_property
    def at_sites(self) -> list[StatementTotals]:
        return at_their_sites(self.counts.parts)


def observe(
    command: Sequence[str], kept: Path | None, watching: Watching, side: Side | None
) -> Observed:
    """`kept` receives its call log and copies."""
    with scratch_directory() as folder, scratch_directory() as call_log:
        (call_log / INTACT).touch()
        (folder / OPTIONS).write_text(json.dumps(_options(watching, side)), encoding="utf-8")
        ours, own = variables(folder, call_log, keeps=bool(kept)), dict(os.environ)
        if watching.by_test or kept:
            own.pop(PYTEST_VARIABLE, None)  # of a test that runs us
        if side:
            own = {"PYTHONHASHSEED": "0", **own, **side.variables, "PWD": str(side.folder)}
        with noticing_escapes(_COUNTS, ours) as lost:
            status = run_command(
                through_env(command, ours), with_probe(own, ours), side.folder if side else None
            )
        counts, not_kept, is_whole = CountsFile(folder), "", False
        with suppress(KeyboardInterrupt):
            reasons = [why_not_followed(command) or _why_cut_short(folder, call_log)]
            for reason in filter(None, [*reasons, *map(lost_carrier, lost)]):
                counts.miss(_EVERYTHING if watching.calls else METRICS, reason)
            not_kept = _keep(call_log, kept) if kept else ""
            _replay(call_log, counts)
            is_whole = True
        if not is_whole:
            counts.miss(METRICS, "the counting was interrupted")
        found = read_counts(folder)
        if found.call_log_fault in _NO_ROOM:
            found.call_log_fault = str(OutOfSpace())
        found.call_log_fault = found.call_log_fault or not_kept
        code = None
        if watching.calls:
            code = read_code(folder.glob("*.code"), side.root if side else Path.cwd().resolve())
            code.unseen |= {k: found.unseen.pop(k) for k in found.unseen.keys() - set(METRICS)}
        return Observed(found, code, status if is_whole else None)


def _options(watching: Watching, side: Side | None) -> Options:
    def pattern(glob: str) -> str:
        """In the syntax that Python and JavaScript share."""
        return re.escape(glob).replace(r"\*", ".*").replace(r"\?", ".")

    files = "|".join(map(pattern, watching.databases))
    return {
        "calls": watching.calls,
        "by_test": watching.by_test,
        "lines": [str(side.root / file) for file in side.lines] if side else None,
        "databases": files and rf"(^|[/\\])({files})$",
        "moved": [str(side.in_place_of), str(side.root)] if side and side.in_place_of else [],
    }


def _why_cut_short(folder: Path, call_log: Path) -> str:
    if running := survivors(_COUNTS, folder):
        return f"the command left {some(running, _MOST_NAMED)} running, which may run more SQL"
    try:
        (call_log / INTACT).unlink()
    except FileNotFoundError:
        return f"the probe stopped measuring, most likely because {OutOfSpace()}"
    return ""


def _keep(call_log: Path, kept: Path) -> str:
    """Why it could not. Counting Node's calls changes the copies, so those stay for it."""
    entries = CallLogReader(call_log).new_entries()
    has_node = any("node" in each or each["op"] in ("driver", "unseen") for each in entries)
    try:
        for path in filter(Path.is_file, list(call_log.iterdir())):
            (shutil.copyfile if has_node else shutil.move)(path, kept / path.name)
    except OSError as error:
        if not is_out_of_space(error):
            raise
        return "no space is left on its disk"
    return ""


def _replay(call_log: Path, counts: CountsFile) -> None:
    replay, errors, differing = NodeReplay(call_log, counts), Counter[str](), Counter[str]()
    with progress_bar("Replaying", None, "statements") as bar, closing(replay):
        for each in chain(replay.advance(CallLogReader(call_log).new_entries()), replay.finish()):
            if isinstance(each, Replayed):
                _enter(each, counts)
                bar.update()
                if each.error or each.differs:
                    name = abbreviate(each.call.statement.fingerprint)
                    errors.update([f"{name} ({each.error})"] if each.error else [])
                    differing.update([name] if each.differs else [])
            elif "node" in each:
                counts.note(
                    "environment",
                    {
                        "node": each["node"],
                        "sqlite": each["sqlite"],
                        REPLAY_SQLITE: sqlite3.sqlite_version,
                    },
                )
            elif each["op"] == "driver":
                counts.other_driver(each["name"])
            elif each["op"] == "unseen":
                counts.miss(METRICS, each["name"])
    if errors:
        counts.note("partial", dict.fromkeys(REPLAYED, unreplayed(errors)))
    if differing:
        counts.note("remark", diverged(differing))
    for metric, reason in replay.unseen.items():
        counts.miss([metric], reason)


def _enter(replayed: Replayed, counts: CountsFile) -> None:
    tally = counts.begin(replayed.call.statement)
    for metric in CALL_METRICS[1:3] if replayed.error else CALL_METRICS[1:]:
        setattr(tally, metric, getattr(tally, metric) + getattr(replayed.call, metric))
    counts.ran_during(replayed.call.statement, replayed.call.rows_read, replayed.meanwhile)
