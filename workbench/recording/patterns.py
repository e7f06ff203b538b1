"""Costly habits that a program's statements show: a query for each row, scans and sorts."""

from collections.abc import Callable, Iterator, Sequence

from workbench.base.text import counted
from workbench.probes.python.collector import StatementTotals
from workbench.sqlite.fingerprint import abbreviate
from workbench.sqlite.plan import QueryPlan
from workbench.sqlite.text import tokens

_MOST_OF_EACH = 3
_LEAST_STEPS = 50  # in a call: about a dozen rows
_STEPS_PER_ROW = 30  # a scan under a LIMIT that stays below this found its rows at once


def patterns(totals: Sequence[StatementTotals]) -> Iterator[str]:
    """A sentence for the costliest few of each kind."""
    ranked = sorted(totals, key=lambda each: (-each.vm_steps, -each.statements))
    checks: tuple[Callable[[StatementTotals], str], ...] = (_per_row, _full_scan, _sort)
    for check in checks:
        found = [(text, each.statement) for each in ranked if (text := check(each))]
        for text, statement in found[:_MOST_OF_EACH]:
            where = f", from {statement.caller}" if statement.caller else ""
            yield f"{text}{where}: {abbreviate(statement.fingerprint)}"


def _per_row(each: StatementTotals) -> str:
    if not each.per_row_calls:
        return ""
    parent = abbreviate(each.per_row_of)
    return (
        f"A query per row (N+1), run once for each of the {each.per_row_calls:,} rows of {parent}"
    )


def _full_scan(each: StatementTotals) -> str:
    statement = each.statement
    scanned = dict.fromkeys(step.name for step in QueryPlan.of(statement.plan).scans)
    tables = [name for name in scanned if not name.rpartition(".")[2].startswith("sqlite_")]
    if tables and statement.counts_a_table and each.pages_touched > 3 * each.statements:
        return f"A full scan of {tables[0]}, to count it: {each.pages_touched:,} pages"
    has_limit = any(token.syntax == "LIMIT" for token in tokens(statement.fingerprint))
    stops_early = has_limit and not _sorts(each)
    if not tables or not _is_costly(each):
        return ""
    if stops_early and each.vm_steps < _STEPS_PER_ROW * each.rows_read:
        return ""
    return f"A full scan of {', '.join(tables)}: {_cost(each)}"


def _sort(each: StatementTotals) -> str:
    return (
        f"A sort that no index serves: {_cost(each)}" if _sorts(each) and _is_costly(each) else ""
    )


def _sorts(each: StatementTotals) -> bool:
    return bool(QueryPlan.of(each.statement.plan).sorts)


def _is_costly(each: StatementTotals) -> bool:
    return each.vm_steps >= _LEAST_STEPS * each.statements


def _cost(each: StatementTotals) -> str:
    rows, calls = counted(each.rows_read, "row"), counted(each.statements, "call")
    return f"{each.vm_steps:,} VM steps for {rows}, in {calls}"
