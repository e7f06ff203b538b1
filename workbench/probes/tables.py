"""Counts by statement, arranged for reading."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from typing import TYPE_CHECKING

from workbench.probes.sqlite.fingerprint import abbreviate
from workbench.probes.sqlite.sink import METRICS
from workbench.probes.sqlite.totals import StatementTotals

if TYPE_CHECKING:
    import pandas as pd


def abbreviated(parts: Mapping[str, int]) -> dict[str, int]:
    """From fingerprints to causes, largest first."""
    named: Counter[str] = Counter()
    for statement, part in parts.items():
        named[abbreviate(statement)] += part
    return dict((+named).most_common())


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
