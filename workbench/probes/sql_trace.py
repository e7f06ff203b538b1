"""What the SQL probe recorded, call by call and by statement."""

import json
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.base.errors import needs_the_full_package
from workbench.display.blocks import Block, Paragraph, Table
from workbench.display.displayed import Displayed
from workbench.display.text import Name, Strong
from workbench.probes.python.collector import CALL_METRICS, WRITE_METRICS, StatementTotals, merged
from workbench.probes.python.statement_info import StatementInfo
from workbench.sqlite.fingerprint import abbreviate

if TYPE_CHECKING:
    import pandas as pd

LONGEST_STATEMENT = 70  # in a terminal
_MOST_UNFOLDED = 30


def abbreviated(parts: Mapping[str, int]) -> dict[str, int]:
    """From fingerprints to causes, largest first."""
    named: Counter[str] = Counter()
    for statement, part in parts.items():
        if part:
            named[abbreviate(statement)] += part
    return dict((+named).most_common())


def by_caller(totals: Iterable[StatementTotals], metric: str) -> dict[str, Counter[str]]:
    """Each cause's part of a metric, by the line that ran it."""
    parts = defaultdict[str, Counter[str]](Counter)
    for each in (each for each in totals if getattr(each, metric)):
        lines = {line: getattr(part, metric) for line, part in each.by_caller.items()}
        parts[abbreviate(each.statement.fingerprint)].update(lines)
    return parts


def gaps(unseen: Mapping[str, str]) -> list[str]:
    """A sentence for each reason that some metrics are missing."""
    return [
        f"{', '.join(m for m in unseen if unseen[m] == reason)} not seen: {reason}"
        for reason in dict.fromkeys(unseen.values())
    ]


@needs_the_full_package("a data frame")
def statements_frame(totals: Iterable[StatementTotals], measured: Container[str]) -> "pd.DataFrame":
    import pandas as pd

    rows = [
        (
            each.statement.fingerprint,
            each.statements,
            *(
                getattr(each, metric) if metric in measured else None
                for metric in CALL_METRICS[1:-1]
            ),
            "; ".join(each.statement.plan),
            each.statement.caller,
            each.pages_touched if "pages_touched" in measured else None,
        )
        for each in totals
    ]
    columns = ["fingerprint", "calls", *CALL_METRICS[1:-1], "plan", "caller", "pages_touched"]
    return pd.DataFrame(rows, columns=columns)


@dataclass(slots=True)
class Call:
    statement: StatementInfo
    started_ns: int
    ended_ns: int = 0
    rows_read: int = 0  # returned to the caller, not visited
    bytes_read: int = 0
    vm_steps: int = 0
    pages_touched: int = 0


class Written(NamedTuple):
    """A transaction that had the write lock."""

    opener: StatementInfo  # which took it
    writer: StatementInfo  # the first to change something
    commits: int  # 0 if it was rolled back, or changed nothing
    wal_bytes: int
    held_ns: int


# None if it was not seen. `Any` stands for that, so that code which names its own connection, and
# therefore sees it whole, need not check.
Total = int | Any


@dataclass(repr=False)
class SqlTrace(Displayed):
    """Every statement in order. `BEGIN`, `COMMIT` and savepoints are not statements here."""

    calls: list[Call] = field(default_factory=list)
    unseen: dict[str, str] = field(default_factory=dict)  # why, for each metric that is missing
    transactions: list[Written] = field(default_factory=list)
    failures: list[StatementInfo] = field(default_factory=list)

    @property
    def statements(self) -> Total:
        return self._total("statements")

    @property
    def rows_read(self) -> Total:
        return self._total("rows_read")

    @property
    def bytes_read(self) -> Total:
        return self._total("bytes_read")

    @property
    def vm_steps(self) -> int | None:
        return self._total("vm_steps")

    @property
    def pages_touched(self) -> int | None:
        return self._total("pages_touched")

    @property
    def commits(self) -> Total:
        return self._total("commits")

    @property
    def wal_bytes(self) -> Total:
        return self._total("wal_bytes")

    @property
    def failed_statements(self) -> Total:
        return self._total("failed_statements")

    @property
    def metrics(self) -> tuple[str, ...]:
        """Those that were measured for each call."""
        return tuple(name for name in CALL_METRICS if name not in self.unseen)

    def _total(self, metric: str) -> int | None:
        return None if metric in self.unseen else sum(part for _, part in self._parts(metric))

    def _parts(self, metric: str) -> Iterator[tuple[StatementInfo, int]]:
        if metric in WRITE_METRICS:
            return ((each.writer, getattr(each, metric)) for each in self.transactions)
        if metric == "failed_statements":
            return ((statement, 1) for statement in self.failures)
        if metric == "statements":
            return ((call.statement, 1) for call in self.calls)
        return ((call.statement, getattr(call, metric)) for call in self.calls)

    def causes(self, metric: str) -> dict[str, int]:
        """Each statement's part of a metric, largest first."""
        parts: Counter[str] = Counter()
        for statement, part in () if metric in self.unseen else self._parts(metric):
            parts[statement.fingerprint] += part
        return abbreviated(parts)

    def totals(self) -> list[StatementTotals]:
        """One for each distinct statement, in the order that they first ran."""
        parts = (
            StatementTotals(
                call.statement,
                1,
                call.rows_read,
                call.bytes_read,
                call.vm_steps,
                call.pages_touched,
            )
            for call in self.calls
        )
        return merged(parts)

    def by_statement(self) -> "pd.DataFrame":
        """One row for each distinct statement, in the order that they first ran."""
        return statements_frame(self.totals(), self.metrics)

    def chrome_trace(self) -> str:
        """JSON that Perfetto opens: a span for each statement. The probe inflates the times."""
        origin = self.calls[0].started_ns if self.calls else 0
        spans = [
            {
                "name": abbreviate(call.statement.fingerprint),
                "cat": "sql",
                "ph": "X",
                "pid": 1,
                "tid": 1,
                "ts": (call.started_ns - origin) / 1000,
                "dur": max(call.ended_ns - call.started_ns, 0) / 1000,
                "args": asdict(call.statement)
                | {name: getattr(call, name) for name in self.metrics if name != "statements"},
            }
            for call in self.calls
        ]
        return json.dumps({"traceEvents": spans})

    def blocks(self) -> list[Block]:
        rarer = [name for name in ("commits", "failed_statements") if getattr(self, name)]
        totals = ", ".join(f"{name} {getattr(self, name):,}" for name in (*self.metrics, *rarer))
        counted = [name for name in self.metrics if name != "statements"]
        lines = [
            [
                Name(abbreviate(each.statement.fingerprint)),
                ".".join(each.statement.caller.split(".")[-2:]),
                *(f"{getattr(each, name):,}" for name in ("statements", *counted)),
            ]
            for each in self.totals()
        ]
        header = ["statement", "caller", "calls", *counted]
        table = Table(
            header,
            lines,
            numbers=range(2, len(header)),
            longest_name=LONGEST_STATEMENT,
            folded_after=_MOST_UNFOLDED,
        )
        return [Paragraph(totals, *(Strong(f"{gap}.") for gap in gaps(self.unseen))), table]
