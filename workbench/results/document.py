"""The tidy table: rows that can be filtered, and written as a results file."""

import json
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from workbench.base.errors import unknown
from workbench.results.row import Answers, Note, Row, Setting

FORMAT = 1
COLUMNS = ("study", "variant", "metric")
_OPTIONAL = ("samples", "causes", "ceiling", "tolerance", "callers", "plans")


@dataclass(frozen=True, repr=False)
class Document:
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
        return replace(self, rows=rows, notes=tuple(n for n in self.notes if n.study in studies))

    def distinct(self, name: str) -> list[Setting]:
        """The values of a column or a parameter, in order of appearance."""
        cells = (cell(row, name) for row in self.rows)
        return list(dict.fromkeys(each for each in cells if each is not None))

    def parameters(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.params))

    def joined(self, other: Self) -> Self:
        """With the results of other studies. Where both environments have a key, ours stands."""

        def both(ours: Any, theirs: Any) -> Any:
            return theirs | ours if isinstance(ours, dict) else ours + theirs

        return replace(self, **{k: both(v, getattr(other, k)) for k, v in vars(self).items()})

    def environment_of(self, variant: str) -> dict[str, str]:
        """Where variants are different programs, a key such as `revision of NAME` is one's own."""
        suffix = f" of {variant}"
        own = {k.removesuffix(suffix): v for k, v in self.environment.items() if k.endswith(suffix)}
        return self.environment | own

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
        for key, items in lists.items():
            lines = ",".join(f"\n  {json.dumps(item, default=dict)}" for item in items)
            members.append(f'"{key}": [{lines}]')
        return "{" + ",\n ".join(members) + "}\n"


def _entry(row: Row) -> dict[str, Any]:
    named = ((each.name, getattr(row, each.name)) for each in fields(row))
    return {k: value for k, value in named if k != "subject" and (value or k not in _OPTIONAL)}


def scenario_key(study: str) -> str:
    """Of the environment's entry for a study with a fixed workload."""
    return f"{study} scenario"


def cell(row: Row, name: str) -> Setting | None:
    value: Setting | None = getattr(row, name) if name in COLUMNS else row.params.get(name)
    return value
