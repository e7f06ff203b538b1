"""Which line a statement is charged to, out of the few that led to it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from workbench.probes.python.collector import StatementTotals
from workbench.recording.code import short_path

CALLED_FROM = " < "

Stack = Sequence[str]  # innermost first


def wrappers(runs: Iterable[tuple[str, Stack]]) -> set[str]:
    """The lines that only pass on what they are given: no one statement is run for all of their
    callers. Each of `runs` is a statement, with a stack that ran it.
    """
    run_for: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for statement, stack in runs:
        for line, its_caller in pairwise(stack):
            run_for[line][its_caller].add(statement)
    return {line for line, each in run_for.items() if not set.intersection(*each.values())}


def site(stack: Stack, passed_over: Collection[str]) -> str:
    return next((line for line in stack if line not in passed_over), stack[-1] if stack else "")


def at_their_sites(parts: Sequence[StatementTotals]) -> list[StatementTotals]:
    """Each with one caller, by its function's name, in place of the probe's stack."""
    stacks = [[name for name, _ in _frames(each)] for each in parts]
    passed_over = wrappers(
        (each.statement.fingerprint, stack) for each, stack in zip(parts, stacks, strict=True)
    )
    return [
        _with_caller(each, site(stack, passed_over))
        for each, stack in zip(parts, stacks, strict=True)
    ]


def with_files(parts: Iterable[StatementTotals], root: Path) -> list[StatementTotals]:
    """Each with its whole stack, as `file:line`, for a comparison to choose from."""

    def place(name: str, file: str) -> str:
        return f"{short_path(file, root)}:{name.rpartition(':')[2]}"

    return [
        _with_caller(each, CALLED_FROM.join(place(*frame) for frame in _frames(each)))
        for each in parts
    ]


def _frames(part: StatementTotals) -> list[tuple[str, str]]:
    return [line.partition("\t")[::2] for line in part.statement.caller.split("\n") if line]


def _with_caller(part: StatementTotals, caller: str) -> StatementTotals:
    return replace(part, statement=part.statement.called_by(caller))
