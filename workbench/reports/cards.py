"""The first screen: each headline question, with one sentence, a few figures and one chart."""

from dataclasses import dataclass
from typing import NamedTuple

from workbench.reports.exhibits import chart, held
from workbench.reports.frame import Headline
from workbench.reports.pictures import Picture
from workbench.reports.sentences import filled, finding, points_of
from workbench.results.display.looks import looks_of
from workbench.results.table import Results


class Figure(NamedTuple):
    role: str
    variant: str
    color: str
    value: str
    aside: str


@dataclass(frozen=True)
class Card:
    headline: Headline
    finding: str
    figures: list[Figure]
    picture: Picture


def card(results: Results, headline: Headline) -> Card | None:
    """None unless every variant that it compares was measured at one point."""
    own, view, roles = results.where(study=headline.study), headline.view, headline.roles
    if not own.rows:
        return None
    rows = [row for row in held(own, view).rows if row.variant in roles]
    points = points_of(rows, view)
    last = {r.variant: r for point in points[:1] for r in point if r.metric == view.metrics[0]}
    if last.keys() != roles.keys():
        return None
    looks = looks_of(own.rows)
    figures = [
        Figure(
            role,
            variant,
            looks[variant].color,
            last[variant].shown,
            filled(headline.asides.get(variant, ""), points),
        )
        for variant, role in roles.items()
    ]
    charted = [row for row in rows if row.metric == view.metrics[0]]
    return Card(headline, finding(rows, view), figures, chart(charted, view.along, looks, roles))
