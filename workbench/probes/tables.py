"""Counts by statement, arranged for reading."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from typing import TYPE_CHECKING

from workbench.probes.sqlite.sink import METRICS, StatementTotals
from workbench.sqlite.fingerprint import abbreviate

if TYPE_CHECKING:
    import pandas as pd


def abbreviated(parts: Mapping[str, int]) -> dict[str, int]:
    """From fingerprints to causes, largest first."""
    named: Counter[str] = Counter()
    for statement, part in parts.items():
        named[abbreviate(statement)] += part
    return dict((+named).most_common())


def by_caller(totals: Iterable[StatementTotals], metric: str) -> dict[str, Counter[str]]:
    """Each cause's part of a metric, by the line that ran it."""
    parts = defaultdict[str, Counter[str]](Counter)
    for each in totals:
        lines = {line: getattr(part, metric) for line, part in each.by_caller.items()}
        parts[abbreviate(each.statement.fingerprint)].update(lines)
    return parts


def gaps(unseen: Mapping[str, str]) -> list[str]:
    """A sentence for each reason that some metrics are missing."""
    return [
        f"{', '.join(m for m in unseen if unseen[m] == reason)} not seen: {reason}"
        for reason in dict.fromkeys(unseen.values())
    ]


def statements_frame(totals: Iterable[StatementTotals], measured: Container[str]) -> "pd.DataFrame":
    import pandas as pd

    rows = [
        (
            each.statement.fingerprint,
            each.statements,
            *(getattr(each, metric) if metric in measured else None for metric in METRICS[1:-1]),
            "; ".join(each.statement.plan),
            each.statement.caller,
            each.pages_touched if "pages_touched" in measured else None,
        )
        for each in totals
    ]
    columns = ["fingerprint", "calls", *METRICS[1:-1], "plan", "caller", "pages_touched"]
    return pd.DataFrame(rows, columns=columns)
