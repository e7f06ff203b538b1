"""Results: immutable rows that filter, fit, plot and display themselves."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from workbench.base.errors import InputError
from workbench.base.files import new_file
from workbench.results.document import COLUMNS, Document, cell
from workbench.results.growth import Growth, growths
from workbench.results.row import Row, Setting, describe

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Results(Document):
    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Our own results file, pytest-benchmark's JSON, or a format that a subject supplies."""
        from workbench.results.importers import read_results

        return cls(**vars(read_results(Path(path))))

    def save(self, path: str | Path) -> None:
        """Write a new JSON file. An existing one is an error."""
        with new_file(Path(path)) as draft:
            draft.write_text(self.to_json(), encoding="utf-8")

    def row(self, metric: str, **wanted: Setting) -> Row:
        found = self.where(metric=metric, **wanted)
        if len(found.rows) != 1:
            raise found._not_one(f"row of {metric}", wanted)
        return found.rows[0]

    def value(self, metric: str, **wanted: Setting) -> float | None:
        return self.row(metric, **wanted).value

    def causes(self, metric: str, **wanted: Setting) -> "pd.DataFrame":
        """The statements, fields or allocation sites that make up one value, largest first."""
        import pandas as pd

        row = self.row(metric, **wanted)
        frame = pd.DataFrame(list(row.causes.items()), columns=["cause", metric]).set_index("cause")
        return frame.assign(share=(frame[metric] / (row.value or 1)).round(3))

    def growth(self, metric: str, along: str | None = None, **wanted: Setting) -> Growth:
        """How one series grows, and why."""
        found = self.where(metric=metric, **wanted)
        series = growths(found.rows, along)
        if len(series) != 1:
            raise found._not_one(f"series of {metric} at two or more sizes", wanted)
        return series[0]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns = ["study", "variant", *self.parameters(), "metric"]
        return pd.DataFrame(
            [[*(cell(row, name) for name in columns), row.value, row.unit] for row in self.rows],
            columns=[*columns, "value", "unit"],
        )

    def plot(self, metric: str, along: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Lines along a numeric parameter, or bars along any other, by variant."""
        from workbench.results.charts import plot

        return plot(self, metric, along, ax)

    def __repr__(self) -> str:
        from workbench.results.pivot import results_text

        return results_text(self)

    def _repr_html_(self) -> str:
        from workbench.results.pivot import results_html

        return results_html(self)

    def _not_one(self, what: str, wanted: Mapping[str, Setting]) -> InputError:
        varying = [name for name in (*COLUMNS, *self.parameters()) if len(self.distinct(name)) > 1]
        hint = f"; narrow it by {', '.join(varying)}" if varying else ""
        return InputError(f"expected one {what} with {describe(wanted) or 'no filter'}{hint}")
