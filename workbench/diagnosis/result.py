"""What a diagnosis found. It holds no content, and displays itself."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING

from workbench.diagnosis.finding import Examination
from workbench.errors import unknown

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FORMAT = 1


class Diagnosis(Examination):
    def to_json(self) -> str:
        document = {"format": FORMAT, "source": self.source, "totals": self.totals}
        document["findings"] = [asdict(finding) for finding in self.findings]
        document["tables"] = {name: asdict(table) for name, table in self.tables.items()}
        more = {"unexamined": self.unexamined, "written_at": self.written_at, "growth": self.growth}
        return json.dumps(document | more, indent=1) + "\n"

    def to_frame(self, table: str | None = None) -> "pd.DataFrame":
        """One of the `tables`; or with no name, the finest breakdown that was counted."""
        import pandas as pd

        if table is not None and table not in self.tables:
            raise unknown("table", table, self.tables)
        return pd.DataFrame(self._ledger if table is None else self.tables[table].rows)

    def plot(self) -> "Figure":
        """Where the bytes are: by table, JSON path and whatever groups the rows."""
        from matplotlib import pyplot

        from workbench.diagnosis.size_breakdown import draw_size_breakdown

        figure = draw_size_breakdown(self, pyplot.figure())
        pyplot.close(figure)  # or a notebook would show it twice
        return figure

    def __repr__(self) -> str:
        from workbench.diagnosis.display import diagnosis_text

        return diagnosis_text(self)

    def _repr_html_(self) -> str:
        from workbench.diagnosis.display import diagnosis_html

        return diagnosis_html(self)
