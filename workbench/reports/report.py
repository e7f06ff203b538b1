"""The report: one HTML file that needs no network, and the results behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup
from matplotlib.figure import Figure

from workbench.diagnosis.display import diagnosis_html, shown
from workbench.diagnosis.result import Diagnosis
from workbench.diagnosis.size_breakdown import draw_size_breakdown
from workbench.errors import InputError
from workbench.experiment.study import Study, View
from workbench.files import staged
from workbench.reports.figures import Exhibit, exhibit
from workbench.reports.frame import frame_of
from workbench.results.display.theme import svg
from workbench.results.row import Note, is_size
from workbench.results.table import Results
from workbench.templating import render

PAGE, DATA = "index.html", "results.json"
_MOST_ROWS = 15
_SIGNATURE = b'<meta name="generator" content="projection-workbench">'


@dataclass(frozen=True)
class Section:
    study: Study
    exhibits: list[Exhibit]
    notes: list[Note]
    table: list[list[str]]  # the header first


def report_html(
    results: Results, studies: Sequence[Study], diagnosis: Diagnosis | None = None
) -> str:
    reported = {each.study for each in results.rows} | {each.study for each in results.notes}
    return render(
        "report.html",
        sections=[_section(results, study) for study in studies if study.name in reported],
        frame=frame_of(results),
        source_notes=[note.text for note in results.notes if note.kind == "source"],
        environment=results.environment,
        diagnosed=diagnosis and _diagnosed(diagnosis),
    )


def check_destination(folder: Path) -> None:
    """Only an earlier report may be replaced."""
    if blocker := next(
        (p for p in (folder, *folder.parents) if p.exists() and not p.is_dir()), None
    ):
        raise InputError(f"{blocker}: not a folder")
    page, data = folder / PAGE, folder / DATA
    if page.is_file():
        with page.open("rb") as file:
            if _SIGNATURE in file.read(400):
                if data.exists():
                    Results.load(data)
                return
    for path in (page, data):
        if path.exists():
            raise InputError(
                f"{path}: not part of an earlier report, so it stays; choose another --out"
            )


def write_report(
    results: Results, studies: Sequence[Study], folder: Path, diagnosis: Diagnosis | None = None
) -> Path:
    html = report_html(results, studies, diagnosis)
    check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with staged(folder / PAGE) as page, staged(folder / DATA) as data:
        page.write_text(html, encoding="utf-8", errors="replace")
        data.write_text(results.to_json(), encoding="utf-8")
    return folder / PAGE


def _diagnosed(diagnosis: Diagnosis) -> dict[str, object]:
    picture = draw_size_breakdown(diagnosis, Figure())
    return {
        "findings": Markup(diagnosis_html(diagnosis)),
        "picture": svg(picture) if picture.axes else None,
        "tables": [shown(table, _MOST_ROWS) for table in diagnosis.tables.values() if table.rows],
    }


def _section(results: Results, study: Study) -> Section:
    own = results.where(study=study.name)
    views = (study.views or [_default_view(own)]) if own.rows and not study.tabulate else []
    return Section(
        study,
        [each for view in views if (each := exhibit(own, view))],
        [note for note in results.notes if note.study == study.name],
        study.tabulate(own.rows) if study.tabulate else [],
    )


def _default_view(results: Results) -> View:
    sizes = [name for name in results.parameters() if is_size(results.distinct(name)[0])]
    along = next(iter(sizes or results.parameters()), "")
    return View([str(metric) for metric in results.distinct("metric")][:4], along, "")
