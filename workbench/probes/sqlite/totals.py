"""What all the calls of one statement cost together."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from workbench.probes.sqlite.sink import METRICS
from workbench.probes.sqlite.statements import StatementInfo


@dataclass
class StatementTotals:
    statement: StatementInfo
    statements: int = 0
    rows_read: int = 0
    bytes_read: int = 0
    vm_steps: int = 0
    pages_touched: int = 0
    per_row_of: str = ""  # another statement, if this one ran once for each row of that
    per_row_calls: int = 0  # in the longest such stretch


def merged(parts: Iterable[StatementTotals]) -> list[StatementTotals]:
    """By fingerprint, in order of appearance."""
    sums: dict[str, StatementTotals] = {}
    for part in parts:
        if (total := sums.get(part.statement.fingerprint)) is None:
            sums[part.statement.fingerprint] = replace(part)
            continue
        for metric in METRICS:
            setattr(total, metric, getattr(total, metric) + getattr(part, metric))
        if part.per_row_calls > total.per_row_calls:
            total.per_row_of, total.per_row_calls = part.per_row_of, part.per_row_calls
    return list(sums.values())
