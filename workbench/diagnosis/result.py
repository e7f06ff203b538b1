"""What a diagnosis found. It holds no content, and displays itself."""

import json
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from workbench.errors import unknown
from workbench.results.metrics import label, show, unit_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FORMAT = 1
Record = dict[str, Any]


@dataclass(frozen=True)
class Saving:
    counter: str
    design: str
    before: float
    cure: str
    after: float
    measured_on: str

    @property
    def is_worth_telling(self) -> bool:
        return self.after < 0.9 * self.before

    def __str__(self) -> str:
        before, after = (show(each, unit_of(self.counter)) for each in (self.before, self.after))
        change = f"from {before} ({self.design}) to {after} ({self.cure})"
        return f"On {self.measured_on}, {label(self.counter)} fall {change}."


@dataclass(frozen=True)
class Finding:
    cause: str
    summary: str
    evidence: Record
    advice: str
    weight: float  # roughly the share of the log at stake; over 1 if the server may not start
    saving: Saving | None = None


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[Record]
    note: str = ""


@dataclass(frozen=True, repr=False)
class Diagnosis:
    source: str
    totals: Record
    findings: list[Finding]  # worst first
    tables: dict[str, Table]
    unexamined: list[str]
    _ledger: list[Record] = field(default_factory=list)

    def to_json(self) -> str:
        document = {"format": FORMAT, "source": self.source, "totals": self.totals}
        document["findings"] = [asdict(finding) for finding in self.findings]
        document["tables"] = {name: asdict(table) for name, table in self.tables.items()}
        return json.dumps(document | {"unexamined": self.unexamined}, indent=1) + "\n"

    def to_frame(self, table: str | None = None) -> "pd.DataFrame":
        """One of the `tables`; or with no name, events and bytes by thread, type, kind and day."""
        import pandas as pd

        if table is not None and table not in self.tables:
            raise unknown("table", table, self.tables)
        return pd.DataFrame(self._ledger if table is None else self.tables[table].rows)

    def plot(self) -> "Figure":
        """Where the bytes are: by table, kind of event, JSON path and thread."""
        from matplotlib import pyplot

        from workbench.reports.whereabouts import draw_whereabouts

        figure = draw_whereabouts(self, pyplot.figure())
        pyplot.close(figure)  # or a notebook would show it twice
        return figure

    def __repr__(self) -> str:
        from workbench.reports.diagnosis import diagnosis_text

        return diagnosis_text(self)

    def _repr_html_(self) -> str:
        from workbench.reports.diagnosis import diagnosis_html

        return diagnosis_html(self)
