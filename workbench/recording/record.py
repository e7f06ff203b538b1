"""`record`: a command's SQL, at each value of its parameters, as results."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.base.errors import InputError
from workbench.display.blocks import Block, Table
from workbench.display.text import Name
from workbench.probes.python.collector import METRICS, StatementTotals
from workbench.probes.python.counts_file import Counts
from workbench.probes.sql_trace import (
    LONGEST_STATEMENT,
    abbreviated,
    by_caller,
    gaps,
    statements_frame,
)
from workbench.recording.folder import new_recording, seal
from workbench.recording.observe import observe
from workbench.recording.patterns import patterns
from workbench.results import environment
from workbench.results.change import RECORDED
from workbench.results.headlines import short
from workbench.results.metrics import PROBED, show_setting
from workbench.results.row import Note, Params, Row, Setting, describe, several
from workbench.results.table import Results
from workbench.sqlite.fingerprint import abbreviate

if TYPE_CHECKING:
    import pandas as pd

_MOST_STATEMENTS = 10
_VARIANT = "default"
_SUPPORTED = (
    "It sees the sqlite3 module of Python 3.11 or later, and Node's node:sqlite and better-sqlite3"
)
_OPTION = re.compile(r"--[a-z][a-z-]*(?=$|=)|-[A-Za-z]$|--$")
_PLACEHOLDER = re.compile(r"\{\w+\}")
_COMMAND_WORDS = frozenset(
    """test run exec start build serve migrate python python3 node npm npx pnpm yarn uv poetry
    pytest unittest django tox nox vitest jest mocha tsx make""".split()
)


@dataclass(frozen=True, repr=False, eq=False)
class Recorded(Results):
    counts: Counts = field(default_factory=Counts)
    point: str = ""  # that they are of
    was_interrupted: bool = False

    def by_statement(self) -> "pd.DataFrame":
        """Every statement of the largest run, costliest first, with its plan and its caller."""
        return statements_frame(self._ranked(), set(METRICS) - self.counts.unseen.keys())

    def __eq__(self, other: object) -> bool:
        """It equals the results that its file gives back."""
        return isinstance(other, Results) and self.to_json() == other.to_json()

    def blocks(self) -> list[Block]:
        return [self._costliest(), *super().blocks()]

    def _ranked(self) -> list[StatementTotals]:
        """Some work takes steps and some takes pages, so each counts by its larger share."""
        totals, counters = self.counts.totals, ("vm_steps", "pages_touched")
        whole = {name: sum(getattr(each, name) for each in totals) or 1 for name in counters}
        return sorted(
            totals, key=lambda t: (-max(getattr(t, n) / whole[n] for n in counters), -t.statements)
        )

    def _costliest(self) -> Table:
        def cell(each: StatementTotals, metric: str) -> str:
            value = getattr(each, metric)
            return "missing" if metric in self.counts.unseen and not value else f"{value:,}"

        ranked = self._ranked()
        lines = [
            [
                Name(short(abbreviate(each.statement.fingerprint), 1000)),
                each.statement.caller,
                *(cell(each, metric) for metric in METRICS if metric != "bytes_read"),
            ]
            for each in ranked[:_MOST_STATEMENTS]
        ]
        title = f"The {len(lines)} costliest of {len(ranked):,} statements"
        title = title if len(lines) < len(ranked) else "Statements, costliest first"
        header = ["statement", "caller", "calls", "rows", "VM steps", "pages"]
        at = f", at {self.point}" if self.point else ""
        return Table(
            header, lines, numbers=range(2, 6), title=title + at, longest_name=LONGEST_STATEMENT
        )


class NotKept(InputError):
    """The command was measured, but its recording could not be written."""

    def __init__(self, message: str, results: Recorded) -> None:
        super().__init__(message)
        self.results = results


def record(
    command: str | Sequence[str | PathLike[str]],
    /,
    *,
    keep: str | PathLike[str] | None = None,
    **settings: object,
) -> Recorded:
    """Run a Python or Node program under the SQL probe, child processes included.

    A setting is one value or a list. The command runs once for each combination, with `{name}`
    replaced in its words. A string is split as a shell would split it, but no shell runs it.
    `keep` names a new folder for a recording of the last run, for `tune`. It holds all the data.
    """
    words = shlex.split(command) if isinstance(command, str) else [str(word) for word in command]
    return record_at(words, settings, None if keep is None else Path(keep))


def record_at(words: Sequence[str], settings: Mapping[str, object], keep: Path | None) -> Recorded:
    points = list(_points(words, settings))
    if keep is None:
        return _record(words, points, None)[0]
    with new_recording(keep) as folder:
        results, fault = _record(words, points, folder)
        if fault:
            raise NotKept(f"{keep}: the recording could not be kept: {fault}", results)
        return results


def _record(
    words: Sequence[str], points: Sequence[Params], folder: Path | None
) -> tuple[Recorded, str]:
    """Also why no recording could be made in the folder."""
    runs: list[tuple[Params, Counts]] = []
    notes: list[Note] = []
    status: int | None = 0
    for params in points:
        kept = folder if params is points[-1] else None
        counts, status = observe([_filled(word, params) for word in words], kept)
        runs.append((params, counts))
        if status != 0:
            ending = "was interrupted" if status is None else f"exited with status {status}"
            at = f" at {describe(params)}" if params else ""
            notes.append(
                Note("failure", RECORDED, f"The command {ending}{at}; its counts are partial.")
            )
        if status is None:
            break
    if not notes and not any(counts.totals for _, counts in runs):
        why = runs[0][1].unseen.get("statements")
        raise InputError(f"{words[0]}: no SQL was seen{f': {why}' if why else f'. {_SUPPORTED}'}")
    fault = counts.call_log_fault
    if folder and not fault:
        callers = {each.statement.fingerprint: each.statement.caller for each in counts.totals}
        missing = gaps({k: why for k, why in counts.unseen.items() if k == "statements"})
        seal(folder, _environment(counts, words), callers, [*missing, *(n.text for n in notes)])
    for params, counts in (run for run in runs if not run[1].totals):
        reason = f"no SQL was seen at {describe(params)}" if params else "no SQL was seen"
        counts.unseen = dict.fromkeys(METRICS, reason) | counts.unseen
    params, largest = max(runs, key=lambda run: sum(each.vm_steps for each in run[1].totals))
    remarks = [f"{gap}." for _, counts in runs for gap in gaps(counts.unseen)]
    remarks += [*largest.remarks, *patterns(largest.totals)]
    callers = {abbreviate(t.statement.fingerprint): t.statement.caller for t in largest.totals}
    results = Recorded(
        tuple(row for run in runs for row in _rows(*run)),
        _environment(largest, words),
        (*notes, *(Note("remark", RECORDED, text) for text in dict.fromkeys(remarks))),
        {RECORDED: list(points[0])},
        callers={f"{RECORDED} {_VARIANT}": callers},
        counts=largest,
        point=describe(params),
        was_interrupted=status is None,
    )
    return results, fault


def _points(words: Sequence[str], settings: Mapping[str, object]) -> Iterator[Params]:
    if not words:
        raise InputError("give a command to record, after --")
    values = {name: list(dict.fromkeys(several(given))) for name, given in settings.items()}
    for name, each in values.items():
        if not any(f"{{{name}}}" in word for word in words):
            raise InputError(f"{name} is set, but the command has no {{{name}}} to replace")
        if not each or not all(isinstance(value, Setting) for value in each):
            raise InputError(f"{name} needs one or more strings or numbers")
    return (dict(zip(values, each, strict=True)) for each in product(*values.values()))


def _filled(word: str, params: Params) -> str:
    def value(found: re.Match[str]) -> str:
        return show_setting(params[found[1]]) if found[1] in params else found[0]

    return re.sub(r"\{([^{}]+)\}", value, word)


def _rows(params: Params, counts: Counts) -> Iterator[Row]:
    for metric in (PROBED[name] for name in METRICS):
        parts = {each.statement.fingerprint: getattr(each, metric.name) for each in counts.totals}
        if metric.name in counts.unseen:
            yield Row.of(RECORDED, _VARIANT, params, metric, None)
        else:
            total, callers = sum(parts.values()), by_caller(counts.totals, metric.name)
            yield Row.of(RECORDED, _VARIANT, params, metric, total, abbreviated(parts), callers)


def _environment(counts: Counts, words: Sequence[str]) -> dict[str, str]:
    """The program's own versions, and as much of its command as is safe to keep."""
    ours = {key: environment.runtime()[key] for key in ("platform", "workbench")}
    kept = map(_masked, words[1:])
    command = shlex.join([Path(words[0]).name if Path(words[0]).is_absolute() else words[0], *kept])
    return counts.environment | ours | environment.revision() | {"command": command}


def _masked(word: str) -> str:
    """An option's name, a file's, a parameter or a usual subcommand. All else could be a value."""
    if option := _OPTION.match(word):
        value = word[option.end() + 1 :]
        return f"{option[0]}={_masked(value)}" if value else word
    file, _, test = word.partition("::")
    if os.path.exists(file):  # noqa: PTH110
        return file if "[" in test else word  # a test's parameters are values
    return word if word in _COMMAND_WORDS or _PLACEHOLDER.fullmatch(word) else "…"
