"""The report: one HTML file that needs no network, and the results behind it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from workbench.diagnosis.result import Diagnosis
from workbench.display.blocks import Table
from workbench.display.charts import Chart
from workbench.display.looks import Look
from workbench.display.pages import render
from workbench.experiment.catalog import find_study, study_names
from workbench.experiment.plan import make_plan
from workbench.experiment.study import Study, View
from workbench.experiment.subject import Headline, frame_of
from workbench.reports.exhibits import Exhibit, chart, exhibit, for_view
from workbench.reports.folder import write_folder
from workbench.reports.sentences import filled, finding, points_of
from workbench.results.environment import environment_table
from workbench.results.presentation import Design, designs_in, looks_of
from workbench.results.row import Note, is_size
from workbench.results.table import Results

# The first screen: each headline question, with one sentence, a few figures and one chart.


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
    chart: Chart


def card(results: Results, headline: Headline) -> Card | None:
    """None unless every variant that it compares was measured at one point."""
    own, view, roles = results.where(study=headline.study), headline.view, headline.roles
    if not own.rows:
        return None
    rows = [row for row in for_view(own, view).rows if row.variant in roles]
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


# One study in the report: its exhibits, the variants in them, and its notes.


@dataclass(frozen=True)
class StudySection:
    study: Study
    exhibits: list[Exhibit]
    designs: list[tuple[str, Design]]  # by variant
    looks: Mapping[str, Look]
    notes: list[Note]
    table: Table | None

    @property
    def generations(self) -> list[str]:
        return sorted({design.generation for _, design in self.designs})

    def first_seen_in(self, place: int) -> list[tuple[str, Design]]:
        earlier = [each for exhibit in self.exhibits[:place] for each in exhibit.designs]
        return [each for each in self.exhibits[place].designs if each not in earlier]


def section(results: Results, study: Study) -> StudySection:
    own = results.where(study=study.name)
    looks = looks_of(own.rows)
    exhibits = []
    if own.rows and not study.tabulate:
        exhibits = [each for view in study.views if (each := exhibit(own, view, looks))]
        exhibits = exhibits or [*filter(None, [exhibit(own, _default_view(own), looks)])]
    return StudySection(
        study,
        exhibits,
        designs_in(own.rows),
        looks,
        [note for note in results.notes if note.study == study.name],
        _table(study.tabulate(own.rows)) if study.tabulate else None,
    )


def _table(lines: Sequence[Sequence[str]]) -> Table | None:
    """The first line is the header."""
    if not lines:
        return None
    columns = enumerate(zip(*lines[1:], strict=False))
    numbers = [n for n, cells in columns if all(re.match(r"\d|(missing)?$", c) for c in cells)]
    return Table(lines[0], lines[1:], numbers=numbers)


def _default_view(results: Results) -> View:
    sizes = [name for name in results.parameters() if is_size(results.distinct(name)[0])]
    along = next(iter(sizes or results.parameters()), "")
    measured = dict.fromkeys(row.metric for row in results.rows if row.value is not None)
    return View(list(measured) or [results.rows[0].metric], along, "")


def studies_in(results: Results) -> list[Study]:
    """Of saved results. A user's own study is not imported, since a file must run no code."""
    subjects = {row.study: row.subject for row in results.rows}
    names = dict.fromkeys([*subjects, *(note.study for note in results.notes if note.study)])

    def study(name: str) -> Study:
        is_own = ":" in results.references.get(name, "") or subjects.get(name) == ""
        if is_own or name not in study_names():
            return Study(
                name=name,
                question=f"What does {name} cost?",
                parameters=(),
                variants=(),
                measure=lambda _: (),
            )
        found = find_study(name)
        is_on_source = found.on_source is not None and "source" in results.environment
        return make_plan(found, on_source=is_on_source).study

    return list(map(study, names))


def report_html(
    results: Results, studies: Sequence[Study], diagnosis: Diagnosis | None = None
) -> str:
    reported = {each.study for each in results.rows} | {each.study for each in results.notes}
    frame = frame_of(results)
    return render(
        "report.html",
        frame=frame,
        diagnosed=list(diagnosis.page_blocks()) if diagnosis else [],
        cards=[each for headline in frame.headlines if (each := card(results, headline))],
        sections=[section(results, study) for study in studies if study.name in reported],
        failures=[note for note in results.notes if note.kind == "failure"],
        source_notes=[note.text for note in results.notes if note.kind == "source"],
        environment=results.environment,
        ran_on=environment_table(results.environment),
    )


def write_report(
    results: Results, studies: Sequence[Study], folder: Path, diagnosis: Diagnosis | None = None
) -> Path:
    return write_folder(folder, report_html(results, studies, diagnosis), results.to_json())
