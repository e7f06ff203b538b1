"""One run of a command under the probes, and the totals that it leaves."""

import shutil
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from workbench.files import scratch_directory
from workbench.probes.sqlite.fingerprint import abbreviate
from workbench.probes.sqlite.ledger import Accounts, Ledger, read_ledgers
from workbench.probes.sqlite.sink import METRICS
from workbench.programs.journal import JournalReader
from workbench.programs.process import probed_environment, run_command
from workbench.programs.replay import Replay, Replayed
from workbench.progress import progress_bar
from workbench.results.environment import REPLAY_SQLITE
from workbench.space import OutOfSpace, is_full
from workbench.text import counted, some

_MOST_NAMED = 3


def observe(command: Sequence[str], kept: Path | None = None) -> tuple[Accounts, int | None]:
    """Also its exit status, which is None after Ctrl-C. `kept` receives its journal and copies."""
    with scratch_directory() as ledgers, scratch_directory() as journal:
        status = run_command(command, probed_environment(ledgers, journal, keeps=bool(kept)))
        if is_full(journal):  # so the probe has lost counts, and may have stopped the program
            raise OutOfSpace
        ledger, was_replayed = Ledger(ledgers), False
        if kept is not None:
            _keep(journal, kept)
        with suppress(KeyboardInterrupt):
            _replay(journal, ledger)
            was_replayed = True
        if not was_replayed:
            ledger.miss(METRICS, "the replay of Node's calls was interrupted")
        return read_ledgers(ledgers), status if was_replayed else None


def _keep(journal: Path, kept: Path) -> None:
    """Counting Node's calls changes the copies. Python's alone leave nothing to count."""
    entries = JournalReader(journal).new_entries()
    has_node = any("node" in each or each["op"] == "driver" for each in entries)
    for path in filter(Path.is_file, list(journal.iterdir())):
        (shutil.copyfile if has_node else shutil.move)(path, kept / path.name)


def _replay(journal: Path, ledger: Ledger) -> None:
    replay, errors, differing = Replay(journal), Counter[str](), Counter[str]()
    with progress_bar("Replaying", None, "statements") as bar, closing(replay):
        for each in chain(replay.advance(JournalReader(journal).new_entries()), replay.finish()):
            if isinstance(each, Replayed):
                _enter(each, ledger)
                bar.update()
                if each.error or each.differs:
                    name = abbreviate(each.call.statement.fingerprint)
                    errors.update([f"{name} ({each.error})"] if each.error else [])
                    differing.update([name] if each.differs else [])
            elif "node" in each:
                ledger.note(
                    "environment",
                    {
                        "node": each["node"],
                        "sqlite": each["sqlite"],
                        REPLAY_SQLITE: sqlite3.sqlite_version,
                    },
                )
            elif each["op"] == "driver":
                ledger.other_driver(each["name"])
    if errors:
        ledger.miss(["vm_steps", "pages_touched"], unreplayed(errors))
    if differing:
        ledger.note("remark", diverged(differing))
    for metric, reason in replay.unseen.items():
        ledger.miss([metric], reason)


def _enter(replayed: Replayed, ledger: Ledger) -> None:
    tally = ledger.begin(replayed.call.statement)
    for metric in METRICS[1:3] if replayed.error else METRICS[1:]:
        setattr(tally, metric, getattr(tally, metric) + getattr(replayed.call, metric))
    ledger.ran_during(replayed.call.statement, replayed.call.rows_read, replayed.meanwhile)


def unreplayed(errors: Counter[str]) -> str:
    calls, named = counted(errors.total(), "call"), some(list(errors), _MOST_NAMED)
    return f"{calls} of Node's could not be replayed on SQLite {sqlite3.sqlite_version}: {named}"


def diverged(differing: Counter[str]) -> str:
    return (
        f"VM steps and pages are approximate: {counted(differing.total(), 'call')} gave another "
        f"number of rows when replayed: {some(list(differing), _MOST_NAMED)}."
    )
