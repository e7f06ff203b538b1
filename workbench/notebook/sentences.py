"""Sentences computed from results, so that a notebook stays true at any sizes."""

from workbench.base.text import printable, show
from workbench.display.blocks import Block, Conclusion
from workbench.display.displayed import Displayed
from workbench.results.growth import Growth, growths
from workbench.results.headlines import place, sentence
from workbench.results.presentation import label_of
from workbench.results.row import Row, Setting
from workbench.results.summary import causes_text
from workbench.results.table import Results

_TOO_FEW = {
    1: "One size cannot show growth. Give three or more to see its shape.",
    2: "Two sizes cannot tell a line from a curve. Give three or more to see the shape.",
}


class Sentences(Displayed):
    """Lines that display themselves as text, whatever they hold. Empty ones are left out."""

    def __init__(self, *lines: object) -> None:
        self.lines = [printable(each) for line in lines for each in str(line).splitlines()]

    def blocks(self) -> list[Block]:
        return [Conclusion(*self.lines)]


def at_largest(results: Results, along: str) -> Results:
    """Only the largest size of one parameter."""
    return results.where(**{along: max(sizes)}) if (sizes := results.distinct(along)) else results


def how_it_grows(
    results: Results, metric: str, along: str, **wanted: Setting | list[Setting]
) -> Sentences:
    """A sentence for each variant. It names a shape only if there are sizes enough to fit one."""
    rows = _measured(results.where(metric=metric, **wanted))
    if not rows:
        return _not_measured(results, metric)
    lines = [f"{sentence(label_of(rows[0]))}:"]
    series = growths(rows, along)
    in_series = {row.key for each in series for row in each.rows}
    lines += [line for each in series for line in _growth(each)]
    alone = [row for row in rows if row.key not in in_series]
    lines += [f"{row.variant}: {row.shown}{place(row, along)}." for row in alone]
    sizes = len({row.params[along] for row in rows})
    return Sentences(*lines, _TOO_FEW.get(sizes, ""), *_failures(results))


def how_they_compare(results: Results, metric: str, first: str, second: str) -> Sentences:
    """Two variants at one point."""
    rows = [_measured(results.where(metric=metric, variant=name)) for name in (first, second)]
    if not all(rows):
        return _not_measured(results, metric)
    one, other = (results.row(metric, variant=name) for name in (first, second))
    text = f"{sentence(label_of(one))}: {one.shown} for {first}, and {other.shown} for {second}."
    low, high = sorted((one, other), key=lambda row: row.value or 0)
    ratio = high.value / low.value if low.value and high.value else 0
    times = f" That is {show(float(f'{ratio:.2g}'))} times as much for {high.variant}."
    return Sentences(text + (times if ratio >= 1.5 else ""))


def what_makes_it_up(results: Results, metric: str) -> Sentences:
    """The largest causes at each variant's costliest point, and the code behind them."""
    return Sentences(causes_text(results.where(metric=metric).rows, results.callers))


def whether_they_agree(results: Results) -> Sentences:
    """What the sweep found on comparing its variants' answers, and any point that failed."""
    found = [note.text for note in results.notes if note.kind in ("agreement", "difference")]
    return Sentences(*(found or ["No answers were compared."]), *_failures(results))


def _growth(growth: Growth) -> list[str]:
    lines = [f"{growth.rows[0].variant}: {growth.predicate}."]
    if growth.shape in ("linear", "quadratic") and growth.cause:
        lines.append(f"↳ {growth.cause[1]:.0%} of that growth is {growth.cause[0]}")
    return lines


def _measured(results: Results) -> list[Row]:
    return [row for row in results.rows if row.value is not None]


def _not_measured(results: Results, metric: str) -> Sentences:
    return Sentences(f"{metric} was not measured here.", *_failures(results))


def _failures(results: Results) -> list[str]:
    return [note.text for note in results.notes if note.kind == "failure"]
