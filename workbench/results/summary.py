"""Rows for people: a table of points, what grows fastest, and what makes up each cost."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from workbench.base.text import printable, show, some
from workbench.display.blocks import Table
from workbench.display.text import Text
from workbench.results.growth import Growth, growths, steepest
from workbench.results.headlines import footnote
from workbench.results.metrics import show_setting
from workbench.results.row import (
    OTHER_CAUSES,
    RECORDED,
    Row,
    describe,
    distinct,
    held,
    parameters,
    varying,
)

_MOST_COLUMNS = 14  # with more metrics, each gets a line of its own
_MOST_CAUSES, _SHARE_LEFT_UNNAMED = 5, 0.05
_MOST_CALLERS = 3

Callers = Mapping[str, Mapping[str, str]]  # of each statement, by a row's `series`


def pivot(rows: Sequence[Row]) -> Table:
    """One study's: a line for each point, and a column for each metric."""
    names, study = varying(rows), rows[0].study
    if len({(row.variant, row.metric, *map(row.params.get, names)) for row in rows}) < len(rows):
        names = parameters(rows)  # one that only some rows have tells them apart
    labels, metrics = ["variant", *names], [str(metric) for metric in distinct(rows, "metric")]

    def point(row: Row) -> tuple[str, ...]:
        return row.variant, *(show_setting(row.params.get(name, "")) for name in names)

    if len(metrics) > _MOST_COLUMNS:
        lines = [[*point(row), row.metric, row.shown] for row in rows]
        return Table([*labels, "metric", "value"], lines, numbers=[len(labels) + 1], title=study)
    fixed = {name: value for name, value in held(rows).items() if name not in names}
    cells: dict[tuple[str, ...], dict[str, str]] = {}
    for row in rows:
        cells.setdefault(point(row), {})[row.metric] = row.shown
    return Table(
        [*labels, *metrics],
        [[*at, *(shown.get(metric, "") for metric in metrics)] for at, shown in cells.items()],
        numbers=range(len(labels), len(labels) + len(metrics)),
        title=f"{study} ({describe(fixed)})" if fixed else study,
        note=footnote(rows),
    )


def conclusions(rows: Sequence[Row]) -> Iterator[Text]:
    """What grows fastest in each variant, and why."""
    for growth in steepest(rows):
        if growth.shape == "flat" or growth.is_noise:
            yield f"{growth.rows[0].variant} is flat in {growth.along}."
        elif growth.cause:
            yield growth.headline, " ", *growth.blame
        else:
            yield growth.headline


def still_growing(rows: Iterable[Row]) -> list[tuple[str, ...]]:
    """The costs that grow in proportion or faster: once for each cause, the steepest first."""

    def steepness(each: Growth) -> tuple[bool, bool, float]:
        rise = (each.values[-1] + 1) / (abs(each.values[0]) + 1)
        return each.shape == "quadratic", bool(each.cause), rise

    series = growths(row for row in rows if row.kind != "time")
    rising = (e for e in series if e.shape in ("linear", "quadratic") and not e.is_noise)
    said: dict[str, tuple[str, ...]] = {}
    for each in sorted(rising, key=steepness, reverse=True):
        row, held = each.rows[0], f" ({describe(each.held)})" if each.held else ""
        what = row.metric if row.study == RECORDED else f"{row.study}{held}: {row.metric}"
        key = each.cause[0] if each.cause else row.study
        said.setdefault(key, (f"{what} {each.predicate}. ", *each.blame))
    return list(said.values())


def causes_text(rows: Sequence[Row], callers: Callers) -> str:
    """For each metric and variant, the largest parts of its costliest point."""
    series: dict[str, dict[str, list[Row]]] = {}
    for row in rows:
        if row.causes and row.value:
            series.setdefault(row.metric, {}).setdefault(row.series, []).append(row)
    blocks = []
    for metric, variants in series.items():
        lines = [f"Causes of {metric}, at each variant's costliest point"]
        for own in variants.values():
            # Among equals the last, which is the largest size of an ascending sweep.
            costliest = max(reversed(own), key=lambda row: row.value or 0)
            lines += _point(costliest, varying(rows), callers.get(costliest.series, {}))
        blocks.append("\n".join(map(printable, lines)))
    return "\n\n".join(blocks) or "No metric here is split into causes."


def _point(row: Row, names: Sequence[str], callers: Mapping[str, str]) -> Iterator[str]:
    total = row.value or 1
    at = {name: each for name, each in row.params.items() if name in names}
    yield f"  {row.variant}: {row.shown}" + (f" at {describe(at)}" if at else "")
    named = [(name, part) for name, part in row.causes.items() if name != OTHER_CAUSES]
    listed, rest = [], total
    for name, part in sorted(named, key=lambda cause: -cause[1])[:_MOST_CAUSES]:
        if rest > _SHARE_LEFT_UNNAMED * total:
            listed.append((name, part))
            rest -= part
    if rest >= 0.005 * total:
        listed.append((OTHER_CAUSES, rest))
    for name, part in listed:
        yield f"    {part / total:4.0%} {show(part, row.unit):>9}  {name}"
        lines = row.callers.get(name, {})
        largest_first = sorted(lines, key=lines.__getitem__, reverse=True)
        if caller := some(largest_first, _MOST_CALLERS) or callers.get(name):
            yield f"{'':20}run by {caller}"
