"""`record`: a command's SQL, at each value of its parameters, as results."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import pairwise, product
from os import PathLike
from pathlib import Path

from workbench.errors import InputError
from workbench.probes.sqlite.fingerprint import abbreviate
from workbench.probes.sqlite.ledger import Accounts
from workbench.probes.sqlite.sink import METRICS
from workbench.probes.tables import abbreviated, gaps
from workbench.programs.observe import observe
from workbench.programs.patterns import patterns
from workbench.programs.recorded import Recorded
from workbench.programs.recording import new_recording, seal
from workbench.results import environment
from workbench.results.metrics import PROBED, show_setting
from workbench.results.reproduce import RECORDED
from workbench.results.row import Note, Params, Row, Setting, describe, several

VARIANT = "default"
_SUPPORTED = (
    "It sees the sqlite3 module of Python 3.11 or later, and Node's node:sqlite and "
    "better-sqlite3, "
    "in any process that keeps PYTHONPATH and NODE_OPTIONS"
)
# An option, a subcommand or a parameter. Any other word of a command could be a value or a secret.
_PLAIN_WORD = re.compile(r"(--[a-z-]+|-[A-Za-z])(=\{\w+\})?|--|[a-z]{1,12}|\{\w+\}|\d{1,6}")
_TAKES_A_SECRET = re.compile(r"-p|-.*(pass|secret|token|key|auth).*", re.IGNORECASE)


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
    with new_recording(keep) if keep else nullcontext() as folder:
        return _record(words, points, folder)


def _record(words: Sequence[str], points: Sequence[Params], folder: Path | None) -> Recorded:
    runs: list[tuple[Params, Accounts]] = []
    notes: list[Note] = []
    status: int | None = 0
    for params in points:
        kept = folder if params is points[-1] else None
        accounts, status = observe([_filled(word, params) for word in words], kept)
        runs.append((params, accounts))
        if status != 0:
            ending = "was interrupted" if status is None else f"exited with status {status}"
            at = f" at {describe(params)}" if params else ""
            notes.append(
                Note("failure", RECORDED, f"The command {ending}{at}; its counts are partial.")
            )
        if status is None:
            break
    if not notes and not any(accounts.totals for _, accounts in runs):
        why = "".join(f" ({each})" for each in set(runs[0][1].unseen.values()))
        raise InputError(f"{words[0]}: no SQL was seen{why}. {_SUPPORTED}")
    if folder:
        callers = {each.statement.fingerprint: each.statement.caller for each in accounts.totals}
        missing = gaps({k: why for k, why in accounts.unseen.items() if k == "statements"})
        seal(folder, _environment(accounts, words), callers, [*missing, *(n.text for n in notes)])
    for params, accounts in (run for run in runs if not run[1].totals):
        reason = f"no SQL was seen at {describe(params)}" if params else "no SQL was seen"
        accounts.unseen = dict.fromkeys(METRICS, reason) | accounts.unseen
    params, largest = max(runs, key=lambda run: sum(each.vm_steps for each in run[1].totals))
    remarks = [f"{gap}." for _, accounts in runs for gap in gaps(accounts.unseen)]
    remarks += [*largest.remarks, *patterns(largest.totals)]
    callers = {abbreviate(t.statement.fingerprint): t.statement.caller for t in largest.totals}
    return Recorded(
        tuple(row for run in runs for row in _rows(*run)),
        _environment(largest, words),
        (*notes, *(Note("remark", RECORDED, text) for text in dict.fromkeys(remarks))),
        {RECORDED: list(points[0])},
        callers={f"{RECORDED} {VARIANT}": callers},
        accounts=largest,
        point=describe(params),
        was_interrupted=status is None,
    )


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


def _rows(params: Params, accounts: Accounts) -> Iterator[Row]:
    for metric in (PROBED[name] for name in METRICS):
        parts = {each.statement.fingerprint: getattr(each, metric.name) for each in accounts.totals}
        if metric.name in accounts.unseen:
            yield Row.of(RECORDED, VARIANT, params, metric, None)
        else:
            yield Row.of(RECORDED, VARIANT, params, metric, sum(parts.values()), abbreviated(parts))


def _environment(accounts: Accounts, words: Sequence[str]) -> dict[str, str]:
    """The program's own versions, and as much of its command as is safe to keep."""
    ours = {key: environment.runtime()[key] for key in ("platform", "workbench")}
    kept = [
        word if _is_plain(word) and not _TAKES_A_SECRET.fullmatch(before) else "…"
        for before, word in pairwise(words)
    ]
    command = shlex.join([Path(words[0]).name if Path(words[0]).is_absolute() else words[0], *kept])
    return accounts.environment | ours | environment.revision() | {"command": command}


def _is_plain(word: str) -> bool:
    return bool(_PLAIN_WORD.fullmatch(word)) or os.path.exists(word.partition("::")[0])  # noqa: PTH110
