"""One study in the report: its exhibits, the variants in them, and its notes."""

from dataclasses import dataclass
from typing import NamedTuple

from workbench.experiment.study import Study, View
from workbench.reports.exhibits import Exhibit, exhibit
from workbench.results.display.designs import Design, design_of
from workbench.results.display.looks import looks_of
from workbench.results.row import Note, is_size
from workbench.results.table import Results


class Introduction(NamedTuple):
    variant: str
    color: str
    design: Design


@dataclass(frozen=True)
class Section:
    study: Study
    exhibits: list[Exhibit]
    introductions: list[Introduction]
    notes: list[Note]
    table: list[list[str]]  # the header first

    @property
    def generations(self) -> list[str]:
        return sorted({each.design.generation for each in self.introductions} - {""})


def section(results: Results, study: Study) -> Section:
    own = results.where(study=study.name)
    looks = looks_of(own.rows)
    views = (study.views or [_default_view(own)]) if own.rows and not study.tabulate else []
    designs = {(row.variant, design): None for row in own.rows if (design := design_of(row))}
    return Section(
        study,
        [each for view in views if (each := exhibit(own, view, looks))],
        sorted(
            (Introduction(name, looks[name].color, design) for name, design in designs),
            key=lambda each: each.design.generation,
        ),
        [note for note in results.notes if note.study == study.name],
        study.tabulate(own.rows) if study.tabulate else [],
    )


def _default_view(results: Results) -> View:
    sizes = [name for name in results.parameters() if is_size(results.distinct(name)[0])]
    along = next(iter(sizes or results.parameters()), "")
    return View([str(metric) for metric in results.distinct("metric")][:4], along, "")
