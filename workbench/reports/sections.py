"""One study in the report: its exhibits, the variants in them, and its notes."""

from collections.abc import Mapping
from dataclasses import dataclass

from workbench.experiment.study import Study, View
from workbench.reports.exhibits import Exhibit, exhibit
from workbench.results.display.designs import Design, designs_in
from workbench.results.display.looks import Look, looks_of
from workbench.results.row import Note, is_size
from workbench.results.table import Results


@dataclass(frozen=True)
class Section:
    study: Study
    exhibits: list[Exhibit]
    designs: list[tuple[str, Design]]  # by variant
    looks: Mapping[str, Look]
    notes: list[Note]
    table: list[list[str]]  # the header first

    @property
    def generations(self) -> list[str]:
        return sorted({design.generation for _, design in self.designs})

    def first_seen_in(self, place: int) -> list[tuple[str, Design]]:
        earlier = [each for exhibit in self.exhibits[:place] for each in exhibit.designs]
        return [each for each in self.exhibits[place].designs if each not in earlier]


def section(results: Results, study: Study) -> Section:
    own = results.where(study=study.name)
    looks = looks_of(own.rows)
    views = (study.views or [_default_view(own)]) if own.rows and not study.tabulate else []
    return Section(
        study,
        [each for view in views if (each := exhibit(own, view, looks))],
        designs_in(own.rows),
        looks,
        [note for note in results.notes if note.study == study.name],
        study.tabulate(own.rows) if study.tabulate else [],
    )


def _default_view(results: Results) -> View:
    sizes = [name for name in results.parameters() if is_size(results.distinct(name)[0])]
    along = next(iter(sizes or results.parameters()), "")
    return View([str(metric) for metric in results.distinct("metric")][:4], along, "")
