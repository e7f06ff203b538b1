"""Where an unchanged replay is not the program's own run, statement by statement."""

import sqlite3
from dataclasses import dataclass

from workbench.errors import InputError
from workbench.text import counted
from workbench.tuning.meter import Tally
from workbench.tuning.replays import Outcome
from workbench.tuning.tape import INNER, Statement, Tape

ONLY_WHAT_RAN = (
    "A recording shows only what it ran. Other code may read or write more than this did."
)


@dataclass(frozen=True)
class NotReplayed:
    statement: str
    calls: int
    reason: str


def not_replayed(tape: Tape, base: Outcome) -> list[NotReplayed]:
    pairs = list(zip(tape.statements, base.tallies, strict=True))[INNER + 1 :]
    found = [
        NotReplayed(statement.name, tally.calls, reason)
        for statement, tally in pairs
        if (reason := _reason(statement, tally))
    ]
    if not any(
        tally.calls > tally.failures for each, tally in pairs if not each.is_about_the_schema
    ):
        cause = found[0].reason if found else "it holds no statement on any table"
        raise InputError(f"{tape.recording.folder}: nothing in it can be replayed: {cause}")
    return found


def remarks_on(tape: Tape) -> list[str]:
    manifest = tape.recording.manifest
    remarks = [f"Missing from the recording: {gap}" for gap in manifest["gaps"]]
    remarks += [f"Missing from the recording: {gap} ({n:,}×)." for gap, n in tape.gaps.items()]
    theirs = manifest["environment"].get("sqlite", sqlite3.sqlite_version)
    if theirs != sqlite3.sqlite_version:
        ours = f"was replayed on {sqlite3.sqlite_version}, whose plans may differ"
        remarks.append(f"It ran on SQLite {theirs} and {ours}.")
    return [*remarks, ONLY_WHAT_RAN]


def _reason(statement: Statement, tally: Tally) -> str:
    reasons = [f"used {each}" for each in sorted({*tally.stand_ins, statement.stands_in} - {""})]
    if tally.failures:
        reasons.append(f"failed {counted(tally.failures, 'time')}: {tally.error}")
    elif tally.rows != statement.rows and not statement.is_about_the_schema:
        reasons.append(
            f"gave {counted(tally.rows, 'row')}, where the program read {statement.rows:,}"
        )
    return "; ".join(reasons)
