"""What a command printed with `--json`, read back and made a page."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NotRequired

from typing_extensions import TypedDict

from workbench.base.errors import InputError
from workbench.base.files import read_json
from workbench.base.text import show
from workbench.base.validation import complaint, format_version, rebuilt, validated
from workbench.diagnosis.finding import Finding, Layout, Panel, Record, Saving, Table
from workbench.diagnosis.result import Diagnosis
from workbench.display.displayed import Displayed
from workbench.reports.folder import DATA, write_folder
from workbench.reports.recording import Recorded
from workbench.reports.report import report_html, studies_in
from workbench.results.comparison import compare
from workbench.results.metrics import label, unit_of
from workbench.results.row import RECORDED
from workbench.results.table import Results
from workbench.revisions.result import Diff
from workbench.tuning.result import Tuning

Saved = Results | Diff | Tuning | Diagnosis
_Format = Annotated[int, format_version(1)]
_AN_OLDER_TUNING = (
    "An earlier release saved this. It did not check what a change could break outside the "
    "recording, so tune it again before you follow it."
)


def load_saved(path: Path) -> Saved:
    root = validated(Record, read_json(path), path)
    if "reach" in root:
        return Diff.load(path)
    if "unchanged" in root:
        return _tuning(root, path)
    return _diagnosis(root, path) if "totals" in root else Results.load(path)


def shown(sources: Sequence[Path]) -> tuple[Displayed, Saved]:
    """What to show, and the last file's contents. Two files are compared."""
    *earlier, last = map(load_saved, sources)
    if not earlier:
        if isinstance(last, Results) and RECORDED in last.distinct("study"):
            return Recorded(last), last
        return last, last
    if earlier[1:] or not (isinstance(earlier[0], Results) and isinstance(last, Results)):
        raise InputError("give --results once, or twice to compare two runs, reports or recordings")
    return compare(earlier[0], last), last


def write_saved(sources: Sequence[Path], folder: Path) -> Path:
    page, saved = shown(sources)
    html = report_html(page, studies_in(page)) if isinstance(page, Results) else page.to_html()
    is_there = (folder / DATA).exists() and any(map((folder / DATA).samefile, sources))
    return write_folder(folder, html, None if is_there else saved.to_json())


def _tuning(root: Record, path: Path) -> Tuning:
    """The first release's files lack some keys."""

    def filled(node: Any) -> Any:
        if isinstance(node, list):
            return [*map(filled, node)]
        if not isinstance(node, dict):
            return node
        absent: Record = {"page_reads": None} if "vm_steps" in node else {}
        absent |= {"risks": [], "replaces": None} if "identical" in node else {}
        return absent | {key: filled(value) for key, value in node.items()}

    validated(_Format, root.get("format"), path, ["format"])
    absent: Record = {"unread": [], "unsafe": [], "near_misses": [], "setup": None}
    tuning = rebuilt(Tuning, absent | filled(root), path)
    is_older = "unsafe" not in root
    return replace(tuning, remarks=(_AN_OLDER_TUNING, *tuning.remarks)) if is_older else tuning


class _Finding(TypedDict):
    cause: str
    summary: str
    evidence: Record
    advice: str
    weight: float
    saving: Saving | None


class _Layout(TypedDict):
    overview: str
    headline_tables: list[str]
    panels: list[Panel]
    has_content: bool


class _Diagnosis(TypedDict):
    format: _Format
    source: str
    totals: Record
    findings: list[_Finding]
    tables: dict[str, Table]
    unexamined: list[str]
    layout: NotRequired[_Layout]
    written_at: NotRequired[str | None]
    growth: NotRequired[Record | None]


def _diagnosis(root: Record, path: Path) -> Diagnosis:
    file = rebuilt(_Diagnosis, root, path)
    totals, tables = file["totals"], file["tables"]
    sums = (f"{label(k)} {show(n, unit_of(k))}" for k, n in totals.items() if isinstance(n, int))
    plain = Layout(f"{', '.join(sums)}.", list(tables)[:3])
    layout = Layout(**file["layout"]) if "layout" in file else plain
    try:
        findings = [Finding(**each) for each in file["findings"]]  # type: ignore[arg-type]
        found = Diagnosis(file["source"], totals, findings, tables, file["unexamined"], [], layout)
        found.page_blocks()  # evidence and rows have keys of their own, which only this checks
    except (KeyError, TypeError, AttributeError) as error:
        raise complaint(path, [], f"has a table or finding that cannot be shown: {error}") from None
    return replace(found, written_at=file.get("written_at"), growth=file.get("growth"))
