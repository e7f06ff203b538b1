"""What the SQL probe recorded."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

from workbench.probes.fingerprint import abbreviate

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, slots=True)
class StatementInfo:
    fingerprint: str
    plan: tuple[str, ...]
    caller: str  # the first code to run it


@dataclass(slots=True)
class Call:
    statement: StatementInfo
    started_ns: int
    ended_ns: int = 0
    rows_read: int = 0  # returned to the caller, not visited
    bytes_read: int = 0
    vm_steps: int = 0


@dataclass(repr=False)
class SqlTrace:
    """Every statement in order. `BEGIN`, `COMMIT` and savepoints are not statements here."""

    calls: list[Call] = field(default_factory=list)
    counts_vm_steps: bool = True

    @property
    def statements(self) -> int:
        return len(self.calls)

    @property
    def rows_read(self) -> int:
        return sum(call.rows_read for call in self.calls)

    @property
    def bytes_read(self) -> int:
        return sum(call.bytes_read for call in self.calls)

    @property
    def vm_steps(self) -> int | None:
        return sum(call.vm_steps for call in self.calls) if self.counts_vm_steps else None

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("statements", "rows_read", "bytes_read", *["vm_steps"] * self.counts_vm_steps)

    def causes(self, metric: str) -> dict[str, int]:
        """Each statement's part of a metric, largest first."""
        parts: Counter[str] = Counter()
        for call in self.calls:
            parts[call.statement.fingerprint] += (
                1 if metric == "statements" else getattr(call, metric)
            )
        named: Counter[str] = Counter()
        for statement, part in parts.items():
            named[abbreviate(statement)] += part
        return dict((+named).most_common())

    def by_statement(self) -> "pd.DataFrame":
        """One row for each distinct statement, in the order that they first ran."""
        import pandas as pd

        rows = [
            (
                call.statement.fingerprint,
                *(1, call.rows_read, call.bytes_read, call.vm_steps),
                *("; ".join(call.statement.plan), call.statement.caller),
            )
            for call in self.calls
        ]
        sums = ["calls", "rows_read", "bytes_read", "vm_steps"]
        frame = pd.DataFrame(rows, columns=["fingerprint", *sums, "plan", "caller"])
        how = dict.fromkeys(sums, "sum") | {"plan": "first", "caller": "first"}
        table = frame.groupby("fingerprint", sort=False, as_index=False).agg(how)
        return table if self.counts_vm_steps else table.assign(vm_steps=None)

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
                | {name: getattr(call, name) for name in self.metrics[1:]},
            }
            for call in self.calls
        ]
        return json.dumps({"traceEvents": spans})

    def __repr__(self) -> str:
        totals = ", ".join(f"{name} {getattr(self, name):,}" for name in self.metrics)
        return f"<SqlTrace: {totals}>"

    def _repr_html_(self) -> str:
        table = self.by_statement().rename(columns={"fingerprint": "statement"})
        table["statement"] = table["statement"].map(abbreviate)
        table["caller"] = table["caller"].map(lambda caller: ".".join(caller.split(".")[-2:]))
        totals = " · ".join(f"{name} <b>{getattr(self, name):,}</b>" for name in self.metrics)
        body = table.drop(columns="plan").to_html(index=False, border=0)
        return f"<p>{totals}</p>{body}"
