"""Results: the tidy table, whose immutable rows filter, fit, plot and display themselves."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from workbench.base.errors import InputError, checked, needs_the_full_package, unknown
from workbench.base.files import new_file
from workbench.display.blocks import Block, Bullets, Paragraph
from workbench.display.displayed import Displayed
from workbench.results.environment import of_variant
from workbench.results.growth import Growth, growths
from workbench.results.row import (
    COLUMNS,
    FORMAT,
    RECORDED,
    TESTS,
    Answers,
    Note,
    Row,
    Setting,
    cell,
    describe,
    distinct,
    parameters,
    several,
)
from workbench.results.summary import conclusions, pivot
from workbench.results.waste import Holder, Waste, waste_blocks

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_OPTIONAL = ("samples", "causes", "ceiling", "tolerance", "slack", "callers", "plans", "partial")
_MOST_ROWS_UNFOLDED = 24


@dataclass(frozen=True, repr=False)
class Results(Displayed):
    rows: tuple[Row, ...]
    environment: dict[str, str] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    # By study. A row's other parameters describe what was found, and cannot be set.
    settable: dict[str, list[str]] = field(default_factory=dict)
    # The `module:name` of each study and variant that was a user's own.
    references: dict[str, str] = field(default_factory=dict)
    answers: tuple[Answers, ...] = ()
    # The code that ran each statement, by a row's `series`.
    callers: dict[str, dict[str, str]] = field(default_factory=dict)
    predictions: tuple[Row, ...] = ()  # what a model gives for the same points; nothing judges them
    findings: tuple[Waste, ...] = ()  # of a recorded program, worst first
    transactions: tuple[Holder, ...] = ()  # likewise, longest first
    file: str = field(default="", compare=False)  # from which it was loaded

    def where(self, **wanted: Setting | list[Setting]) -> Self:
        """The rows with this study, variant, metric or parameter value, or any in a list."""
        known = [*COLUMNS, *self.parameters()]
        for name in wanted.keys() - set(known) if self.rows else ():
            raise unknown("column", name, known)
        rows = tuple(
            row
            for row in self.rows
            if all(
                cell(row, name) in (value if isinstance(value, list) else [value])
                for name, value in wanted.items()
            )
        )
        studies = {"", wanted.get("study") if not rows else "", *(row.study for row in rows)}
        if "study" not in wanted:  # a failure may be why rows are absent, so its note stays
            failed = {note.study for note in self.notes if note.kind == "failure"}
            studies |= failed - {row.study for row in self.rows} if rows else failed
        return replace(self, rows=rows, notes=tuple(n for n in self.notes if n.study in studies))

    def without_failed(self) -> Self:
        """Without the rows of a recorded command that failed, which count only part of its work."""
        said = [
            note.text for note in self.notes if (note.kind, note.study) == ("failure", RECORDED)
        ]
        failed = [
            row.params.items()
            for row in self.rows
            if row.study == RECORDED
            if any(not row.params or f" at {describe(row.params)};" in text for text in said)
        ]

        def has_failed(row: Row) -> bool:
            return row.study in (RECORDED, TESTS) and any(e <= row.params.items() for e in failed)

        return replace(self, rows=tuple(row for row in self.rows if not has_failed(row)))

    def distinct(self, name: str) -> list[Setting]:
        """The values of a column or a parameter, in order of appearance."""
        return distinct(self.rows, name)

    def parameters(self) -> list[str]:
        return parameters(self.rows)

    def joined(self, other: Self) -> Self:
        """With the results of other studies. Where both environments have a key, ours stands."""

        def both(ours: Any, theirs: Any) -> Any:
            return theirs | ours if isinstance(ours, dict) else ours + theirs

        merged = {k: both(v, getattr(other, k)) for k, v in vars(self).items()}
        return replace(replace(self, **merged), file="")

    def environment_of(self, variant: str) -> dict[str, str]:
        return of_variant(self.environment, variant)

    def to_json(self) -> str:
        """One row to a line, so that a committed baseline diffs well."""
        head = {
            key: getattr(self, key) for key in ("environment", "settable", "references", "callers")
        }
        head["subjects"] = {row.study: row.subject for row in self.rows}
        members = [
            f'"{key}": {json.dumps(value)}' for key, value in {"format": FORMAT, **head}.items()
        ]
        lists = {
            "notes": map(vars, self.notes),
            "answers": map(vars, self.answers),
            "predictions": map(_entry, self.predictions),
            "rows": map(_entry, self.rows),
        }
        if any(row.study == RECORDED for row in self.rows):
            lists |= {key: map(vars, getattr(self, key)) for key in ("findings", "transactions")}
        for key, items in lists.items():
            lines = ",".join(f"\n  {json.dumps(item, default=dict)}" for item in items)
            members.append(f'"{key}": [{lines}]')
        return "{" + ",\n ".join(members) + "}\n"

    @classmethod
    @checked
    def load(cls, path: str | Path) -> Self:
        """Our own results file, pytest-benchmark's JSON, or a format that a subject supplies."""
        from workbench.results.importers import read_fields

        return cls(**read_fields(Path(path)), file=str(path))

    def save(self, path: str | Path) -> None:
        """Write a new JSON file. An existing one is an error."""
        with new_file(Path(path)) as draft:
            draft.write_text(self.to_json(), encoding="utf-8")

    def row(self, metric: str, **wanted: Setting) -> Row:
        found = self.where(metric=metric, **wanted)
        if len(found.rows) != 1:
            raise self._not_one(f"row of {metric}", metric, wanted)
        return found.rows[0]

    def value(self, metric: str, **wanted: Setting) -> float | None:
        return self.row(metric, **wanted).value

    @needs_the_full_package("a data frame")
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
            raise self._not_one(f"series of {metric} at two or more sizes", metric, wanted)
        return series[0]

    @needs_the_full_package("a data frame")
    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns = ["study", "variant", *self.parameters(), "metric"]
        return pd.DataFrame(
            [[*(cell(row, name) for name in columns), row.value, row.unit] for row in self.rows],
            columns=[*columns, "value", "unit"],
        )

    @needs_the_full_package("a chart")
    def plot(self, metric: str, along: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Lines along a numeric parameter, or bars along any other, by variant."""
        from workbench.results.charts import plot

        if metric not in self.distinct("metric"):
            raise self._why_empty() or unknown("metric", metric, self.distinct("metric"))
        return plot(self.where(metric=metric).rows, self.environment, along, ax)

    def blocks(self) -> list[Block]:
        studies = (self.where(study=study).rows for study in self.distinct("study"))
        tables = [replace(pivot(rows), folded_after=_MOST_ROWS_UNFOLDED) for rows in studies]
        said = [*conclusions(self.without_failed().rows), *(note.text for note in self.notes)]
        found = waste_blocks(self.findings, self.transactions)
        return [*found, *tables, Bullets(said)] if tables or said else [Paragraph("No rows.")]

    def _why_empty(self) -> InputError | None:
        failures = [note.text for note in self.notes if note.kind == "failure"]
        return InputError(failures[0]) if failures and not self.rows else None

    def _not_one(self, what: str, metric: str, wanted: Mapping[str, Setting]) -> InputError:
        found = self.where(metric=metric, **wanted)
        for name, value in {"metric": metric, **wanted}.items():
            if (known := self.distinct(name)) and set(several(value)).isdisjoint(known):
                return found._why_empty() or unknown(name, value, known)
        names = [name for name in (*COLUMNS, *found.parameters()) if len(found.distinct(name)) > 1]
        hint = f"; narrow it by {', '.join(names)}" if names else ""
        expected = f"expected one {what} with {describe(wanted) or 'no filter'}{hint}"
        return found._why_empty() or InputError(expected)


def _entry(row: Row) -> dict[str, Any]:
    named = ((each.name, getattr(row, each.name)) for each in fields(row))
    return {k: value for k, value in named if k != "subject" and (value or k not in _OPTIONAL)}


def scenario_key(study: str) -> str:
    """Of the environment's entry for a study with a fixed workload."""
    return f"{study} scenario"
