"""`record`: a command's SQL, at each value of its parameters, as results."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.base.errors import InputError, checked, option
from workbench.base.text import counted, show
from workbench.display.blocks import Block, Paragraph, Table
from workbench.display.text import Name
from workbench.probes.python.code_counts import CALLS
from workbench.probes.python.collector import CALL_METRICS, METRICS, StatementTotals, merged
from workbench.probes.python.counts_file import Counts
from workbench.probes.sql_trace import (
    LONGEST_STATEMENT,
    gaps,
    statements_frame,
)
from workbench.recording.code import CodeCounts
from workbench.recording.findings import waste_in
from workbench.recording.folder import new_recording, seal
from workbench.recording.observe import Observed, Side, Watching, observe
from workbench.recording.rows import PHASE, VARIANT, rows_of, unseen_in
from workbench.results import environment
from workbench.results.headlines import short
from workbench.results.metrics import show_setting
from workbench.results.row import RECORDED, TESTS, Note, Params, Setting, describe, several
from workbench.results.table import Results
from workbench.results.waste import waste_blocks
from workbench.sqlite.fingerprint import abbreviate

if TYPE_CHECKING:
    import pandas as pd

_MOST_STATEMENTS = 10
_SUPPORTED = (
    "It sees the sqlite3 module of Python 3.11 or later, and Node's node:sqlite and better-sqlite3"
)
_WHOLE_PLACEHOLDER = re.compile(r"(?:--?[\w-]+=)?\{([A-Za-z_]\w*)\}")
_OPTION = re.compile(r"--[a-z][a-z-]*(?=$|=)|-[A-Za-z]$|--$")
_PLACEHOLDER = re.compile(r"\{\w+\}")
_COMMAND_WORDS = frozenset(
    """test run exec start build serve migrate python python3 node npm npx pnpm yarn uv poetry
    pytest unittest django tox nox vitest jest mocha tsx make""".split()
)


@dataclass(frozen=True, repr=False, eq=False)
class Recorded(Results):
    totals: Sequence[StatementTotals] = ()
    unseen: Mapping[str, str] = field(default_factory=dict)
    point: str = ""  # that they are of
    was_interrupted: bool = False
    code: Sequence[CodeCounts] = ()  # of each run, if calls were counted

    def by_statement(self) -> "pd.DataFrame":
        """Every statement of the largest run, costliest first, with its plan and its caller."""
        return statements_frame(self._ranked(), set(METRICS) - self.unseen.keys())

    def __eq__(self, other: object) -> bool:
        """It equals the results that its file gives back."""
        return isinstance(other, Results) and self.to_json() == other.to_json()

    def blocks(self) -> list[Block]:
        whole = Results(**{each.name: getattr(self, each.name) for each in fields(Results)})
        tables = [self._costliest(), *self._most_called(), *self._costliest_tests()]
        rest = replace(whole, findings=(), transactions=()).where(study=RECORDED).blocks()
        found = waste_blocks(self.findings, self.transactions)
        if not self.findings and "statements" not in self.unseen:
            is_whole = not (self.unseen or any(row.partial for row in self.rows))
            gap = "" if is_whole else ", though some of it was not seen, as noted below"
            found.insert(0, Paragraph(f"No waste stands out in what ran{gap}."))
        return [*found, *(each for each in tables if each.rows), *rest]

    def _most_called(self) -> Iterator[Table]:
        rows = [row for row in self.rows if (row.study, row.metric) == (RECORDED, CALLS)]
        for row in sorted(rows, key=lambda row: row.value or 0)[-1:]:
            lines = [[Name(place), show(calls)] for place, calls in row.causes.items()]
            title = "The functions that are called most"
            yield Table(["function", "calls"], lines[:_MOST_STATEMENTS], numbers=[1], title=title)

    def _costliest_tests(self) -> Iterator[Table]:
        tests: dict[str, dict[str, float | None]] = {}
        for row in (row for row in self.rows if row.study == TESTS and PHASE not in row.params):
            tests.setdefault(str(row.params["test"]), {})[row.metric] = row.value
        metrics = [
            name for name in ("statements", "vm_steps", CALLS) if name in self.distinct("metric")
        ]
        ranked = sorted(tests, key=lambda test: [-(tests[test][name] or 0) for name in metrics])
        lines = [[Name(test), *(show(tests[test][name]) for name in metrics)] for test in ranked]
        title = f"The costliest of {counted(len(lines), 'test')}, without their set-up"
        yield Table(["test", *metrics], lines[:_MOST_STATEMENTS], numbers=(1, 2, 3), title=title)

    def _ranked(self) -> list[StatementTotals]:
        """Some work takes steps and some takes pages, so each counts by its larger share."""
        totals, counters = self.totals, ("vm_steps", "pages_touched")
        whole = {name: sum(getattr(each, name) for each in totals) or 1 for name in counters}
        return sorted(
            totals, key=lambda t: (-max(getattr(t, n) / whole[n] for n in counters), -t.statements)
        )

    def _costliest(self) -> Table:
        def cell(each: StatementTotals, metric: str) -> str:
            value = getattr(each, metric)
            return "missing" if metric in self.unseen and not value else f"{value:,}"

        ranked = self._ranked()
        lines = [
            [
                Name(short(abbreviate(each.statement.fingerprint), 1000)),
                each.statement.caller,
                *(cell(each, metric) for metric in CALL_METRICS if metric != "bytes_read"),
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


@checked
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
    `calls=True` also counts the calls of its functions, and `by_test=True` gives each test rows.
    `databases` has patterns for the files that count.
    """
    words = shlex.split(command) if isinstance(command, str) else [str(word) for word in command]
    # Not in the signature, since a command may have placeholders of these names.
    taken = [name for name in ("calls", "by_test", "databases") if f"{{{name}}}" not in str(words)]
    given: dict[str, Any] = {name: settings.pop(name) for name in taken if name in settings}
    given["databases"] = several(given.get("databases", ()))
    return record_at(words, settings, None if keep is None else Path(keep), Watching(**given))


def record_at(
    words: Sequence[str],
    settings: Mapping[str, object],
    keep: Path | None,
    watching: Watching,
    side: Side | None = None,
) -> Recorded:
    points = list(_points(words, settings))
    if keep is None:
        return _record(words, points, None, watching, side)[0]
    with new_recording(keep) as folder:
        results, fault = _record(words, points, folder, watching, side)
        if fault:
            raise NotKept(f"{keep}: the recording could not be kept: {fault}", results)
        return results


def _record(
    words: Sequence[str],
    points: Sequence[Params],
    folder: Path | None,
    watching: Watching,
    side: Side | None,
) -> tuple[Recorded, str]:
    """Also why no recording could be made in the folder."""
    runs: list[tuple[Params, Observed]] = []
    notes: list[Note] = []
    for params in points:
        kept = folder if params is points[-1] else None
        run = observe([_filled(word, params) for word in words], kept, watching, side)
        runs.append((params, run))
        if run.status != 0:
            ending = "was interrupted" if run.status is None else f"exited with status {run.status}"
            at = f" at {describe(params)}" if params else ""
            notes.append(
                Note("failure", RECORDED, f"The command {ending}{at}; its counts are partial.")
            )
        if run.status is None:
            break
    if not notes and not any(_saw_work(each) for _, each in runs):
        why = runs[0][1].counts.unseen.get("statements")
        what = "no SQL or call" if watching.calls else "no SQL"
        raise InputError(f"{words[0]}: {what} was seen{f': {why}' if why else f'. {_SUPPORTED}'}")
    fault = run.counts.call_log_fault
    if folder and not fault:
        totals = merged(run.at_sites)
        callers = {each.statement.fingerprint: each.statement.caller for each in totals}
        missing = gaps({k: why for k, why in run.counts.unseen.items() if k == "statements"})
        seal(folder, _environment(run.counts, words), callers, [*missing, *(n.text for n in notes)])
    for params, each in (each for each in runs if not _saw_work(each[1])):
        reason = f"no SQL was seen at {describe(params)}" if params else "no SQL was seen"
        each.counts.unseen = dict.fromkeys(METRICS, reason) | each.counts.unseen
    params, largest = max(runs, key=lambda run: sum(p.vm_steps for p in run[1].counts.parts))
    totals = merged(largest.at_sites)
    remarks = [f"{gap}." for _, each in runs for gap in gaps(unseen_in(each))]
    partial = (why for _, each in runs for why in each.counts.partial.values())
    remarks += [f"Steps, pages and writes are partial: {why}." for why in partial]
    remarks += largest.counts.remarks
    placeholders = (found[1] for word in words if (found := _WHOLE_PLACEHOLDER.fullmatch(word)))
    for name in (name for name in placeholders if name not in params):
        how = option(f"--set {name}=…", f"{name}=[…]")
        remarks.append(f"The command got {{{name}}} as written. To fill that in, pass {how}.")
    if watching.by_test and not side and not any(each.counts.tests for _, each in runs):
        remarks.append("No test was seen. Those of pytest and of unittest can be.")
    callers = {abbreviate(t.statement.fingerprint): t.statement.caller for t in totals}
    findings, holders = ((), ()) if side else waste_in(largest.counts, largest.at_sites)
    results = Recorded(
        tuple(row for params, each in runs for row in rows_of(params, each, side)),
        _environment(largest.counts, words),
        (*notes, *(Note("remark", RECORDED, text) for text in dict.fromkeys(remarks))),
        {RECORDED: list(points[0])},
        callers={} if side else {f"{RECORDED} {VARIANT}": callers},
        findings=findings,
        transactions=holders,
        totals=[each for each in totals if each.statements],
        unseen=largest.counts.unseen,
        point=describe(params),
        was_interrupted=run.status is None,
        code=[each.code for _, each in runs if each.code],
    )
    return results, fault


def _saw_work(run: Observed) -> bool:
    """Where its calls were seen the probe ran, and so no SQL is a true zero."""
    return bool(run.counts.parts or (run.code and any(run.code.total.values())))


def _points(words: Sequence[str], settings: Mapping[str, object]) -> Iterator[Params]:
    if not words:
        raise InputError(f"give a command to record{option(', after --', '')}")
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
