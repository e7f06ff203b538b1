"""What a view's results say in words. A sentence that lacks a figure is not said."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from workbench.base.text import show
from workbench.display.text import Name, Text
from workbench.experiment.study import View
from workbench.results.growth import Growth
from workbench.results.headlines import (
    is_noise,
    listed,
    place,
    sentence,
    series_names,
    setting,
    short,
    value_of,
    whole_place,
)
from workbench.results.presentation import design_of, label_of
from workbench.results.row import Row, describe, is_size, largest_cause

_LONGEST_CAUSE = 240


class _ByVariant(dict[str, Row]):
    """One metric's figures. Variants are set against each other only if they really differ."""

    def __getitem__(self, variant: str) -> Any:
        row = super().__getitem__(variant)
        return _unbroken(show(row.value, row.unit))

    def __format__(self, _: str) -> str:
        rows = sorted(self.values(), key=value_of)
        ends = dict.fromkeys(self[rows[end].variant] for end in (0, -1))
        if len(ends) == 1 or is_noise(rows):
            return " to ".join(ends)
        return listed([f"{self[variant]} for “{short(variant)}”" for variant in self])


def points_of(rows: Sequence[Row], view: View) -> list[list[Row]]:
    """The measured rows of each point: the largest size first, or else the costliest."""
    points = defaultdict(list)
    for row in rows:
        if row.value is not None:
            points[describe(row.params)].append(row)

    def rank(point: list[Row]) -> tuple[float, float]:
        size = point[0].params.get(view.along, "")
        costs = (value_of(row) for row in point if row.metric == view.metrics[0])
        return float(size) if is_size(size) else 0, max(costs, default=0)

    return sorted(points.values(), key=rank, reverse=True)


def filled(template: str, points: Sequence[Sequence[Row]]) -> str:
    """At the first point that has every figure. Empty if none has."""
    for point in points:
        figures: dict[str, _ByVariant] = {}
        for row in point:
            figures.setdefault(row.metric, _ByVariant())[row.variant] = row
        settings = {name: _unbroken(setting(point[0], name)) for name in point[0].params}
        with suppress(KeyError):
            return template.format_map(settings | figures)
    return ""


def _unbroken(figure: str) -> str:
    return re.sub(r"(?<=\d) ", "\N{NO-BREAK SPACE}", figure)


def finding(rows: Sequence[Row], view: View) -> str:
    """The study's own sentences, and a plain one for variants that they cannot know."""
    points = points_of(rows, view)
    said = [text for each in view.finding if (text := filled(each, points))]
    names_all = any("[" not in each for each in view.finding)
    first = [row for point in points for row in point if row.metric == view.metrics[0]]
    is_alone = len({row.variant for row in first}) == 1
    if view.finding and not said:
        return _plainly(first, view, is_alone=is_alone)
    if not names_all and (unknown := [row for row in first if design_of(row) is None]):
        said.append(_plainly(unknown, view, is_alone=is_alone))
    return " ".join(said)


def _plainly(rows: Sequence[Row], view: View, *, is_alone: bool) -> str:
    alike = [row for row in rows if row.params == rows[0].params]
    figures = listed(
        [e.shown if is_alone else f"{e.shown} for “{short(e.variant)}”" for e in alike]
    )
    return f"{sentence(label_of(rows[0]))}{whole_place(rows[0], rows, view.along)}: {figures}."


def growth_reasons(series: Sequence[Growth]) -> Iterator[Text]:
    """Only for what grows, and has one main cause."""
    for name, each in zip(series_names(series), series, strict=True):
        if each.cause:
            share, cause = each.blame
            yield f"Under {name} it {each.predicate}. {share}", Name(short(cause, _LONGEST_CAUSE))


def size_reasons(rows: Sequence[Row], along: str) -> Iterator[Text]:
    for variant in dict.fromkeys(row.variant for row in rows):
        worst = max((row for row in rows if row.variant == variant), key=value_of)
        if found := largest_cause(worst.causes, value_of(worst)):
            text = f"Under {variant} it is {worst.shown}{place(worst, along)}."
            yield f"{text} {found[1]:.0%} of that is ", Name(short(found[0], _LONGEST_CAUSE))
