"""The report: one HTML file that needs no network, and the results behind it."""

from collections.abc import Sequence
from pathlib import Path

from markupsafe import Markup

from workbench.diagnosis.display import diagnosis_html, shown
from workbench.diagnosis.result import Diagnosis
from workbench.diagnosis.size_breakdown import charts_of
from workbench.errors import InputError
from workbench.experiment.study import Study
from workbench.files import staged
from workbench.reports.cards import card
from workbench.reports.frame import frame_of
from workbench.reports.pictures import picture
from workbench.reports.sections import section
from workbench.results.table import Results
from workbench.templating import render

PAGE, DATA = "index.html", "results.json"
_MOST_ROWS = 15
_SIGNATURE = b'<meta name="generator" content="projection-workbench">'


def report_html(
    results: Results, studies: Sequence[Study], diagnosis: Diagnosis | None = None
) -> str:
    reported = {each.study for each in results.rows} | {each.study for each in results.notes}
    frame = frame_of(results)
    return render(
        "report.html",
        frame=frame,
        diagnosed=diagnosis and _diagnosed(diagnosis),
        cards=[each for headline in frame.headlines if (each := card(results, headline))],
        sections=[section(results, study) for study in studies if study.name in reported],
        failures=[note for note in results.notes if note.kind == "failure"],
        source_notes=[note.text for note in results.notes if note.kind == "source"],
        environment=results.environment,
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
    charts, caption = charts_of(diagnosis)
    row = render("chart_row.html", pictures=[picture(*each) for each in charts], caption=caption)
    return {
        "findings": Markup(diagnosis_html(diagnosis, Markup(row))),
        "tables": [shown(table, _MOST_ROWS) for table in diagnosis.tables.values() if table.rows],
    }
