"""Rows for people: a table of points, what grows fastest, and what makes up each cost."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from workbench.base.text import printable, show, some
from workbench.display.blocks import Table
from workbench.display.text import Text
from workbench.results.growth import Growth, growths, steepest
from workbench.results.headlines import footnote
from workbench.results.metrics import COMPRESSED, show_setting, unit_of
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

# Kinds of growth, from the most worth reading about to the least.
_STEEP, _WITH_HISTORY, _WITH_THE_REQUEST, _AT_TWO_SIZES, _SLIGHT = range(5)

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


def rising(rows: Iterable[Row]) -> list[Growth]:
    """Every cost that grows, worst first."""
    series = growths(row for row in rows if row.kind != "time" and row.better == "lower")
    # A compressed size also moves with how well its content happens to compress.
    return sorted(
        (each for each in series if _concern(each) is not None),
        key=lambda e: (e.rows[0].metric.endswith(COMPRESSED), _concern(e), -e.factor),
    )


def outruns_its_size(growth: Growth) -> bool:
    return _concern(growth) == _STEEP


def growth_line(growth: Growth) -> tuple[str, ...]:
    row, held = growth.rows[0], f" ({describe(growth.held)})" if growth.held else ""
    what = f"{row.metric}{held}" if row.study == RECORDED else f"{row.study}{held}: {row.metric}"
    return f"{what} {growth.predicate}. ", *growth.blame


def still_growing(rows: Iterable[Row]) -> list[tuple[str, ...]]:
    """The costs that grow, worst first. Each study has a line before any has a second.

    A study's cause is named once, except that every metric that grows steeply is listed.
    Of series that differ only in a setting, the one that ends highest stands for all.
    """
    alike: dict[tuple[tuple[str, str], str, str, int], list[Growth]] = {}
    for each in rising(rows):
        row = each.rows[0]
        cause = row.study, each.cause[0] if each.cause else row.metric
        alike.setdefault((cause, row.metric, each.along, _concern(each) or 0), []).append(each)
    said, lines_of, ranked = set(), Counter[tuple[str, bool]](), []
    for (cause, metric, _, concern), own in alike.items():
        if ((cause, metric) if concern == _STEEP else cause) in said:
            continue
        said |= {cause, (cause, metric)}
        each, is_slight = max(own, key=lambda growth: growth.values[-1]), concern == _SLIGHT
        lines_of[cause[0], is_slight] += 1
        rank = is_slight, lines_of[cause[0], is_slight], concern, -each.factor
        ranked.append((rank, growth_line(each)))
    return [line for _, line in sorted(ranked)]


def _concern(growth: Growth) -> int | None:
    shape = growth.shape_in_words
    if shape in ("quadratic", "faster than linear", "steep"):
        return _STEEP
    if shape == "linear but slight":
        return _SLIGHT
    doubles = shape == "no clear shape" and growth.factor >= 2 and not growth.is_noise
    if doubles and growth.rows[0].unit == "count" and growth.rise <= 1:
        return None  # one more is the least that a count can move
    if doubles and len(growth.rows) < 3:
        return _AT_TWO_SIZES
    if doubles or shape == "linear":
        # More bytes to handle are more work asked for. More turns or rows are only a longer past.
        return _WITH_THE_REQUEST if unit_of(growth.along) == "bytes" else _WITH_HISTORY
    return None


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
