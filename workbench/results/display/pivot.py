"""Results as a table for people: one line for each point, one column for each metric."""

from dataclasses import dataclass

from workbench.results.display.trust import footnote
from workbench.results.document import Document
from workbench.results.growth import steepest
from workbench.results.metrics import show_setting
from workbench.results.row import describe

_MOST_COLUMNS = 14  # with more metrics, each gets a line of its own


@dataclass(frozen=True)
class Pivot:
    title: str
    labels: list[str]  # the columns that say which point a line is
    metrics: list[str]
    lines: list[list[str]]
    footnote: str


def pivot(results: Document) -> Pivot:
    """The rows of one study. Parameters with a single value move into the title."""
    values = {name: results.distinct(name) for name in results.parameters()}
    varying = [name for name in values if len(values[name]) > 1]
    held = describe({name: values[name][0] for name in values if name not in varying})
    metrics = [str(metric) for metric in results.distinct("metric")]
    if len(metrics) > _MOST_COLUMNS:
        points = (
            [show_setting(row.params.get(name, "")) for name in varying] for row in results.rows
        )
        lines = [
            [r.variant, *p, r.metric, r.shown] for r, p in zip(results.rows, points, strict=True)
        ]
        return Pivot(results.rows[0].study, ["variant", *varying, "metric"], ["value"], lines, "")
    cells: dict[tuple[str, ...], dict[str, str]] = {}
    for row in results.rows:
        point = row.variant, *(show_setting(row.params.get(name, "")) for name in varying)
        cells.setdefault(point, {})[row.metric] = row.shown
    return Pivot(
        results.rows[0].study + (f" ({held})" if held else ""),
        ["variant", *varying],
        metrics,
        [
            [*point, *(shown.get(metric, "") for metric in metrics)]
            for point, shown in cells.items()
        ],
        footnote(results.rows),
    )


def pivots(results: Document) -> list[Pivot]:
    return [pivot(results.where(study=study)) for study in results.distinct("study")]


def conclusions(results: Document) -> list[str]:
    """What grows fastest in each variant and why, then the notes."""
    lines = [
        repr(growth).replace("\n", " ")
        if growth.shape != "flat"
        else f"{growth.rows[0].variant} is flat in {growth.along}."
        for growth in steepest(results.rows)
    ]
    return [*lines, *(note.text for note in results.notes)]
